from opjoule.datasets.tasks import Task as Task  # MOVED
