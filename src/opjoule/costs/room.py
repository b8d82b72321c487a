from opjoule.runtimes.fits import check_fit as room_for  # noqa: F401  # MOVED
