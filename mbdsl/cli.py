"""The command line. Each command imports what it needs, so that help and spec errors come back at once."""

import errno
import gc
import os
import re
import shlex
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import mbdsl

if TYPE_CHECKING:
    from mbdsl.report.layout import Block

NO_OUTPUT, BAD_INPUT, UNTRUSTWORTHY, INTERRUPTED = 1, 2, 3, 130
# How a write to a full or closed stream fails. Windows gives EINVAL for a pipe that nobody reads.
WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO, errno.EINVAL)

app = typer.Typer(
    help="Bayesian network meta-analysis from a ten-line spec.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
SpecPath = Annotated[Path, typer.Argument(metavar="SPEC", help="A .mbn file.")]
Models = Annotated[
    list[str] | None, typer.Option("--model", metavar="NAME", help="Only this model. May be repeated.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run refits on this Dask cluster.")]
SendPatients = Annotated[bool, typer.Option("--send-patients", help="Let that cluster have patient rows.")]
Json = Annotated[bool, typer.Option("--json", help="Print the results as one JSON object.")]
Detail = Annotated[bool, typer.Option("--detail", help="Print every table of every fit.")]
Seed = Annotated[int | None, typer.Option(min=0, max=2**53 - 1, metavar="N", help="Random seed.")]
Ess = Annotated[
    int | None, typer.Option(min=100, max=100_000, metavar="N", help="Effective sample size to reach.")
]


def _show(blocks: "Iterable[Block]", stderr: bool = False) -> None:
    from mbdsl.report.console import show

    show(blocks, stderr)


def _tell(results: "mbdsl.Results", json: bool, detail: bool) -> None:
    from mbdsl.report import as_json, terminal

    if json:
        print(as_json.results_json(results.record))
        if concerns := list(terminal.describe_concerns(results.record)):
            _show(concerns, stderr=True)
    else:
        _show(terminal.describe_results(results.record, detail))


@app.command()
def run(
    spec: SpecPath,
    model: Models = None,
    json: Json = False,
    detail: Detail = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save a report, with tables, figures, draws and programs."),
    ] = None,
    seed: Seed = None,
    ess: Ess = None,
    scheduler: Scheduler = None,
    send_patients: SendPatients = False,
) -> None:
    """Fit the models of a spec, check them, evaluate its decisions, and print the results."""
    warnings.simplefilter("ignore", mbdsl.FitWarning)  # They are printed with the results.
    if out is not None:
        from mbdsl.archive.folder import check_destination, check_source

        check_source(out, spec)
        check_destination(out)
    results = mbdsl.run(
        spec, models=model, seed=seed, ess=ess, scheduler=scheduler, send_patients=send_patients
    )
    try:
        _tell(results, json, detail)
    finally:
        # Even if the reader of a pipe has gone.
        if out is not None:
            from mbdsl.archive.writing import save

            save(results.record, out)
            print(f"Saved. The report is {out / 'report.html'}, and report.docx beside it.", file=sys.stderr)
    raise typer.Exit(0 if results.converged else UNTRUSTWORTHY)


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from run --out.")],
    json: Json = False,
    detail: Detail = False,
) -> None:
    """Print saved results and write their report again, without refitting."""
    from mbdsl.archive.folder import changed_files
    from mbdsl.archive.writing import refresh
    from mbdsl.ir.problems import printable

    for name in changed_files(folder):
        state = "has changed since these results were saved" if (folder / name).exists() else "is missing"
        print(printable(f"{folder}: warning: {name} {state}"), file=sys.stderr)
    results = mbdsl.open(folder)
    _tell(results, json, detail)
    refresh(results.record, folder)
    print(f"The report is {folder / 'report.html'}, and report.docx beside it.", file=sys.stderr)
    raise typer.Exit(0 if results.converged else UNTRUSTWORTHY)


def _pairs(given: list[str] | None, example: str, several: bool = False) -> dict[str, Any]:
    """Each name's number or, with `several`, its list of them."""
    from mbdsl.ir.problems import error

    numbers: dict[str, Any] = {}
    for text in given or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        values = re.split(r"\s*,\s*", value) if several else [value]
        numeric = all(
            re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", each) for each in values
        )
        if not (name and numeric) or name in numbers:
            raise error(f"'{text}' does not give a new name its number", hint=f"write each as in {example}")
        if re.search(r"(?<![0-9.])[0-9],[0-9]{3}\b|,0[0-9]{2}", value):
            raise error(
                f"in '{text}', a comma could mark thousands", hint="write thousands with no separator"
            )
        numbers[name] = list(map(float, values)) if several else float(value)
    return numbers


@app.command()
def simulate(
    spec: SpecPath,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which model, if there are several.")
    ] = None,
    datasets: Annotated[int, typer.Option(metavar="N", help="How many to draw and refit.")] = 200,
    source: Annotated[
        str, typer.Option("--from", metavar="SOURCE", help="Of true values: posterior or prior.")
    ] = "posterior",
    true: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A true value. May be repeated.")
    ] = None,
    arm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LABEL=SIZE",
            help="An arm of a planned trial, the control first. To compare sizes: 100,200.",
        ),
    ] = None,
    sd: Annotated[
        float | None, typer.Option(metavar="X", help="The SD of one patient's outcome in that trial.")
    ] = None,
    success: Annotated[
        str | None, typer.Option(metavar="RULE", help='When that trial succeeds, as in "lower > -0.1".')
    ] = None,
    decision: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also give that trial's value (EVSI) to this decision.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save the results and their tables.")
    ] = None,
    checkpoint: Annotated[
        str,
        typer.Option(
            metavar="FILE", show_default=False, help="Keep finished fits here, to go on from later."
        ),
    ] = ".",
    json: Json = False,
    seed: Seed = None,
    ess: Ess = None,
    scheduler: Scheduler = None,
    send_patients: SendPatients = False,
) -> None:
    """Refit simulated datasets, to see what a design or a planned trial can tell."""
    from mbdsl.report import as_json, simulation
    from mbdsl.simulation.journal import checkpoint_path, keeping_checkpoints

    trial = None
    if arm or sd is not None or success is not None:
        trial = mbdsl.Trial(_pairs(arm, "--arm placebo=200", several=True), sd, success)
    if out is not None:
        from mbdsl.archive.simulations import check_free

        check_free(out)
    with keeping_checkpoints():
        simulated = mbdsl.simulate(
            spec,
            model=model,
            datasets=datasets,
            source=source,
            true=_pairs(true, "--true tau=0.2"),
            trial=trial,
            decision=decision,
            seed=seed,
            ess=ess,
            checkpoint=checkpoint_path(checkpoint),
            scheduler=scheduler,
            send_patients=send_patients,
        )
        if json:
            print(as_json.dumps(simulation.series_object(simulated.series)))
        else:
            _show(simulation.describe_series(simulated.series))
        sys.stdout.flush()
        if out is not None:
            simulated.save(out)
            print(f"Saved. The results are in {out / 'simulation.html'}", file=sys.stderr)
    raise typer.Exit(UNTRUSTWORTHY if any(run.failed == datasets for run in simulated.series.runs) else 0)


@app.command()
def fmt(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="The .mbn files.")],
    check: Annotated[
        bool, typer.Option("--check", help="Change nothing; exit with 1 if a file would change.")
    ] = False,
) -> None:
    """Tidy the layout of specs, in place. Comments are kept."""
    from mbdsl.files import replace_text
    from mbdsl.syntax import read_text
    from mbdsl.syntax.layout import formatted

    texts = {path: read_text(path) for path in specs}
    changed = {path: tidy for path, text in texts.items() if (tidy := formatted(text, str(path))) != text}
    for path, text in changed.items():
        if not check:
            replace_text(path, text)
        print(f"{'would change' if check else 'changed'} {path}", file=sys.stderr)
    raise typer.Exit(int(check and bool(changed)))


@app.command()
def check(spec: SpecPath) -> None:
    """Find every error in a spec and its data."""
    from mbdsl.api.compiling import as_spec, prepare
    from mbdsl.report.layout import Text
    from mbdsl.report.network import describe_data

    plans = {name: resolved.plan for name, resolved in prepare(as_spec(spec, None)).resolved.items()}
    _show([*describe_data(plans, in_full=True), Text("No problems found.")])


@app.command()
def compile(
    spec: SpecPath,
    model: Models = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each program beside its arrays, ready to run.")
    ] = None,
    to: Annotated[
        str, typer.Option(metavar="LANGUAGE", help="numpyro, or jags for the BUGS language.")
    ] = "numpyro",
) -> None:
    """Print each model as a NumPyro program, or in BUGS."""
    from mbdsl.emit.bugs import BugsProgram

    programs = mbdsl.compile(spec, models=model, to=to)
    if out is None:
        shown = {name: program for name, program in programs.items() if "." not in name}
        # Python reads a program as UTF-8, whatever the system's code page.
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        for name, program in shown.items():
            if len(shown) > 1:
                print(f"# ---- model {name} ----")
            print(program.source, end="")
        return
    from mbdsl.archive.folder import FileNames
    from mbdsl.files import write_new

    file_name, files = FileNames(), dict[str, bytes]()
    for name, program in programs.items():
        if isinstance(program, BugsProgram):
            files |= program.files(file_name("", name, ""))
            continue
        # The suffix keeps a model called `random` or `numpy` from hiding the module of that name.
        source = file_name("", f"{name}_program", ".py")
        files[source] = program.source.encode()
        files[source.removesuffix("py") + "json"] = program.arrays_json().encode()
    print(*sorted(write_new(out, files)), sep="\n")


@app.command()
def example(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="With no name, list them.")] = None,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path(),
) -> None:
    """Copy an example into a folder."""
    from mbdsl.files import example_files, examples, write_new
    from mbdsl.report.layout import facts

    if name is None:
        _show([facts(examples().items())])
        return
    print(*write_new(folder, example_files(name, folder)), sep="\n")
    print(f"Run it with: mbdsl run {shlex.quote(f'{folder / name}.mbn')}", file=sys.stderr)


@app.command()
def init(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table of trials.")],
    spec: Annotated[
        Path | None,
        typer.Argument(metavar="[SPEC]", help="Where to write. By default, DATA's name with .mbn, here."),
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which table of a workbook or R file.")
    ] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="If the text is not UTF-8.")] = None,
) -> None:
    """Write a commented spec for a table."""
    from mbdsl.files import write_new
    from mbdsl.ir.problems import Origin, error
    from mbdsl.starter import starter_spec

    spec = spec or Path(f"{data.stem}.mbn")
    if os.path.lexists(spec):
        raise error("this file exists, and is left as it is", Origin(str(spec)), "name another after DATA")
    text = starter_spec(mbdsl.Data(path=str(data), sheet=sheet, encoding=encoding), spec)
    print(*write_new(spec.parent, {spec.name: text.encode()}))
    print(f"Read it, then: mbdsl run {shlex.quote(str(spec))}", file=sys.stderr)


def _prepare_streams() -> None:
    """Python has None for a stream that was closed before it started, and `print` would pass over that."""
    if sys.stdout is None:
        sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w")  # Every write fails, as it should.
    if sys.stderr is None:
        sys.stderr = os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", errors="ignore")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def _run_command() -> int:
    """The exit status."""
    try:
        app(prog_name="mbdsl")
    except SystemExit as ending:
        return int(ending.code or 0)
    except mbdsl.InputError as mistake:
        _complain(mistake)
        return BAD_INPUT
    return 0


def _complain(message: object) -> None:
    with suppress(OSError):  # Standard error may be full too.
        print(message, file=sys.stderr)


def main() -> None:
    # Most of what a run allocates is imported modules, which the collector would only rescan.
    gc.set_threshold(500_000)
    # Chains already use every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    os.environ.setdefault("JAX_CPU_ENABLE_ASYNC_DISPATCH", "false")
    _prepare_streams()
    status = 0
    try:
        status = _run_command()
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        status = status or NO_OUTPUT
    except OSError as failure:
        if failure.filename or failure.errno not in WRITE_ERRORS:
            raise
        reason = "standard output is closed" if failure.errno == errno.EBADF else failure.strerror
        _complain(f"error: cannot write the output: {reason}\n  hint: send it somewhere else")
        status = status or NO_OUTPUT
    # Leave at once: after Ctrl-C, a thread may be inside the compiler, which cannot be interrupted.
    os._exit(status)
