"""One run of a pipeline's steps, which takes appended data out again if they fail a gate."""

import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from hdscale.errors import ConvergenceWarning, GateFailed, HdscaleError, InputError, OutputExists, StoreError
from hdscale.execution.checkpoint import hash_values
from hdscale.execution.clusters import connect_to_cluster
from hdscale.pipeline.appending import AppendStep
from hdscale.pipeline.definition import Pipeline, Step
from hdscale.pipeline.gates import require_converged
from hdscale.pipeline.planning import find_missing_inputs, is_yet_to_be_made
from hdscale.pipeline.publishing import Provenance, publish
from hdscale.pipeline.record import Record, StepRecord, describe_outcome, status_after
from hdscale.pipeline.state import State, hash_step
from hdscale.store.dataarrays import open_view_lazily
from hdscale.store.identity import identify_all_files


class Run:
    """`on_step` is called with each step's record when that step ends."""

    def __init__(
        self,
        pipeline: Pipeline,
        state: State,
        record: Record,
        *,
        force: bool,
        on_step: Callable[[StepRecord], None] | None,
    ) -> None:
        self._pipeline = pipeline
        self._state = state
        self._record = record
        self._force = force
        self._on_step = on_step
        # The cluster is started for the first step that can use it, and closed when the run ends.
        self._cluster_to_start = pipeline.cluster
        self._cleanup = ExitStack()
        # The steps that have appended so far, each with the ids of the parts that later steps see.
        self._visible_parts: dict[AppendStep, list[str]] = {}
        # What went wrong without ending the run.
        self._read_errors: list[str] = []
        self._gate_errors: list[str] = []

    def run_steps(self) -> None:
        steps = self._pipeline.steps
        for step in steps:
            if missing := find_missing_inputs(self._pipeline, step):
                raise InputError(f"step {step.name}: {missing[0]}")
        with self._cleanup:
            for position, step in enumerate(steps):
                try:
                    self._run_step(step)
                except GateFailed as failure:
                    if not self._set_aside_failing_parts(steps[: position + 1], failure):
                        raise GateFailed(self._join_errors()) from None
        for append, ids in self._visible_parts.items():
            append.accept(ids)
        if self._gate_errors or self._read_errors:
            error_type = GateFailed if self._gate_errors else InputError
            raise error_type(f"{self._join_errors()}; the run went on with the other data")

    def _join_errors(self) -> str:
        return "; ".join([*self._gate_errors, *self._read_errors])

    def _set_aside_failing_parts(self, steps: Sequence[Step], failure: GateFailed) -> bool:
        """Set aside the pending parts that make the last of these steps fail, and say whether it passes with the rest.

        Several are added back one at a time, so that a bad file takes no good one with it.
        """
        suspects = [(append, part) for append in self._appends_behind(steps[-1]) for part in append.pending_parts]
        if not suspects:
            self._gate_errors.append(str(failure))
            return False
        steps_to_repeat = [step for step in steps[:-1] if not (step.is_append or step.is_publish)] + [steps[-1]]
        latest_failure: GateFailed | None = failure
        passed = 0
        try:
            for position, (append, part) in enumerate(suspects):
                later_parts = [later for _, later in suspects[position + 1 :]]
                # With every part shown and none set aside, the outcome is the one already known.
                is_known = not later_parts and passed == position
                latest_failure = failure if is_known else self._try_without(later_parts, steps_to_repeat)
                if latest_failure:
                    self._gate_errors += [str(latest_failure), *append.set_aside(part)]
                else:
                    passed += 1
        finally:
            for append in self._visible_parts:
                append.hide(())
        if passed and latest_failure:
            # The outputs are still those of the last attempt, which was made with a part that is now gone.
            latest_failure = self._try_without([], steps_to_repeat)
            if latest_failure:
                self._gate_errors.append(str(latest_failure))
        return latest_failure is None

    def _try_without(self, hidden_parts: list[str], steps: Sequence[Step]) -> GateFailed | None:
        """Run the steps with some parts of the stores hidden, and return the failure, if there is one."""
        for append in self._visible_parts:
            append.hide(hidden_parts)
            self._visible_parts[append] = [part.id for part in append.read_contents().visible_parts]
        try:
            for step in steps:
                self._run_step(step)
        except GateFailed as failure:
            return failure
        return None

    def _appends_behind(self, step: Step) -> list[AppendStep]:
        """The appends so far on whose stores a step depends."""
        names = {ancestor.name for ancestor in self._pipeline.ancestors_of(step)}
        return [append for append in self._visible_parts if append.step.name in names]

    def _run_step(self, step: Step) -> None:
        entry: StepRecord = {"name": step.name, "run": step.command, "options": step.options}
        started = time.monotonic()
        try:
            if step.is_append:
                self._append(step, entry)
            elif step.is_publish:
                self._publish(step, entry)
            else:
                self._call_unless_finished(step, entry)
        except BaseException as error:
            entry["status"] = status_after(error)
            if isinstance(error, HdscaleError):
                error.args = (f"step {step.name}: {error}",)
            raise
        finally:
            entry["seconds"] = round(time.monotonic() - started, 3)
            self._record.content["steps"].append(entry)
            if self._on_step:
                self._on_step(self._record.sanitise(entry))
        self._record.save()

    def _append(self, step: Step, entry: StepRecord) -> None:
        """The state is not asked whether to skip this step, since the store itself knows which files it holds."""
        append = AppendStep(step)
        outcome = append.take_new_files()
        self._visible_parts[append] = [part.id for part in append.read_contents().parts]
        if not self._visible_parts[append]:
            raise InputError("; ".join(outcome.errors or outcome.summary) or f"there is no new file for {append.out}")
        self._read_errors += [f"step {step.name}: {error}" for error in outcome.errors]
        entry |= describe_outcome(step.function, open_view_lazily(append.out))
        entry["summary"] = [*outcome.summary, entry["summary"][0]]
        entry["status"] = "done" if outcome.has_changed else "skipped"

    def _publish(self, step: Step, entry: StepRecord) -> None:
        """The state is not asked whether to skip this step, since the published folder knows what is there."""
        parts = {append: self._visible_parts[append] for append in self._appends_behind(step)}
        ancestors = self._pipeline.ancestors_of(step)
        made_here = {output for ancestor in ancestors for output in ancestor.outputs}
        step_hashes = [hash_step(one, ignored=made_here) for one in (*ancestors, step) if not one.is_append]
        other_inputs = [identify_all_files(path) for path in step.inputs if path not in made_here]
        provenance = Provenance(
            origin=hash_values(step_hashes, other_inputs, list(parts.values())),
            parts={append.out: ids for append, ids in parts.items()},
            is_forced=self._force,
        )
        try:
            result = publish(provenance, **step.options)
        except StoreError:
            # An output is damaged, and the next run must not take it for finished.
            for ancestor in ancestors:
                if set(ancestor.outputs) & set(step.inputs):
                    self._state.forget(ancestor)
            raise
        entry |= describe_outcome(step.function, result) | {"status": "done"}
        for append, ids in parts.items():
            append.accept(ids)

    def _call_unless_finished(self, step: Step, entry: StepRecord) -> None:
        step_hash = hash_step(step)
        if not self._force and (outcome := self._state.earlier_outcome(step, step_hash)) is not None:
            entry |= outcome | {"status": "skipped"}
            return
        if self._cluster_to_start and step.function.uses_cluster:
            self._cleanup.enter_context(connect_to_cluster(self._cluster_to_start))
            self._cluster_to_start = None
        may_replace = self._state.claim_outputs(step)
        unmade = [key for key, path in step.earlier_results.items() if is_yet_to_be_made(self._pipeline, path)]
        options = {key: value for key, value in step.options.items() if key not in unmade}
        if step.has_overwrite_option:
            options.setdefault("overwrite", may_replace)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                result = step.function.load()(**options)
        except OutputExists as error:
            raise OutputExists(error.problem, "'overwrite: true' in the step") from None
        outcome = self._record.sanitise(describe_outcome(step.function, result))
        entry |= outcome
        if hasattr(result, "attrs"):
            require_converged(result, step.options.get("out", "its result"))
        self._state.finish(step, step_hash, outcome)
        entry["status"] = "done"
