"""The orders as a Celery task. The broker is the folder `queue`, in the working directory."""

from pathlib import Path

from celery import Celery


def make_app(folder: Path) -> Celery:
    queue = folder / "queue"
    queue.mkdir(exist_ok=True)
    app = Celery(broker="filesystem://", set_as_current=False)
    app.conf.broker_transport_options = {
        "data_folder_in": str(queue),
        "data_folder_out": str(queue),
        "control_folder": str(folder / "control"),
        "polling_interval": 0.1,
    }
    app.conf.update(worker_enable_remote_control=False, worker_prefetch_multiplier=0, task_ignore_result=True)
    return app
