"""A progress bar on a terminal, and a line at every tenth in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from nestseg.cli.console import messages

if TYPE_CHECKING:
    from nestseg.training.run import TrainingStep


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float, str], None]]:
    """Yield a function that takes the share done and a few words on it."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        title,
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(*columns, console=messages, refresh_per_second=2, disable=not messages.is_terminal)
    task, logged = bar.add_task("", total=1), 0

    def show(done: float, words: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, description=words)
        if messages.is_terminal:
            bar.start()
        elif int(done * 10) > logged:
            logged = int(done * 10)
            messages.print(f"{title} {done:4.0%}  {words}")

    try:
        yield show
    finally:
        if messages.is_terminal:
            bar.stop()


@contextmanager
def training_bar() -> Iterator[Callable[["TrainingStep"], None]]:
    with progress_bar("Training") as show:

        def callback(step: "TrainingStep") -> None:
            words = [f"step {step.step:,}", *([] if step.fold is None else [f"fold {step.fold + 1}"])]
            words += [f"loss {loss:.3f}" for _, loss in step.history.losses[-1:]]
            words += [f"validation {step.score_name} {dice:.3f}" for _, dice in step.history.dice[-1:]]
            show(step.done, ", ".join(words))

        yield callback
