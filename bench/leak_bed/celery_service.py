"""The orders as a Celery task. The broker is the folder `queue`, in the working directory."""

from pathlib import Path

from celery import Celery


def make_app(folder: Path) -> Celery:
    app = Celery(broker="filesystem://", set_as_current=False)
    app.conf.broker_transport_options = {
        "data_folder_in": str(folder / "queue"),
        "data_folder_out": str(folder / "drafts"),
        "control_folder": str(folder / "control"),
        "polling_interval": 0.1,
    }
    for name in ("queue", "drafts"):
        (folder / name).mkdir(exist_ok=True)
    app.conf.update(worker_enable_remote_control=False, worker_prefetch_multiplier=0, task_ignore_result=True)
    return app


def send_order(app: Celery, folder: Path, key: int) -> None:
    """The worker would read a message that is half written, so each is moved to the queue once it is whole."""
    app.send_task("handle_order", (key,))
    for draft in (folder / "drafts").iterdir():
        draft.rename(folder / "queue" / draft.name)
