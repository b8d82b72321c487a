"""The one reader of users' tables and of their units."""
