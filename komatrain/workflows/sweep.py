"""`komatrain sweep`: many runs, chosen by Optuna, that outlive the command that started them."""

from collections.abc import Sequence

from msgspec.structs import replace

from komatrain.configs.sweep import load_sweep
from komatrain.console import say
from komatrain.errors import Stopped, UserError
from komatrain.files import PathLike
from komatrain.runs.job_folder import Origin
from komatrain.runs.watch import Watch
from komatrain.sweeps.controller import Controller
from komatrain.sweeps.leaderboard import Leaderboard, failed_standings, finish_sweep, scored_trials
from komatrain.sweeps.request import SweepRequest


def sweep(recipe: PathLike, overrides: Sequence[str] = (), *, overwrite: bool = False) -> Leaderboard:
    """Search a space for the highest validation ready. Calling it again continues, and adopts jobs still alive.

    With `overwrite`, an older sweep in `out` stays until the new one has run all its trials.
    """
    request = SweepRequest(load_sweep(recipe, overrides), overwrite)
    home = request.folder
    watch = Watch()
    with home.locked(), watch.running():
        folder, plan = request.open()
        controller = Controller(folder, plan, request.first)
        watch.advanced = lambda: controller.advanced
        try:
            controller.run()
        except (Stopped, UserError):
            controller.leave()
            say(f"The sweep stopped. The same command continues {folder.path}.")
            raise
        trials = controller.study.trials
        if not scored_trials(trials):
            # Nothing is left to continue, so the next --overwrite starts again.
            folder.write_record(folder.settings, replace(folder.state, origin=Origin()))
            first = failed_standings(folder, trials)[0]
            raise UserError(f"No trial finished. {first.trial}: {first.error}")
        if folder.path != home.path:
            folder.reach("trained")
            home.finish_replacing()
        board = finish_sweep(home, trials, request.corpus)
        home.release_unwritten()
        home.reach("finished")
        return board
