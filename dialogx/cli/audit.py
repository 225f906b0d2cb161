"""`dialogx audit`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from dialogx.cli import options
from dialogx.cli.output import note, one_line, say, say_json, say_json_array, say_table

if TYPE_CHECKING:
    from dialogx.db.audit import Audit

app = typer.Typer(help="Read the transcripts and the relevance log.", no_args_is_help=True)
Name = Annotated[str | None, typer.Argument(metavar="[CONVERSATION]")]
Since = Annotated[str | None, typer.Option(help="A time in UTC, or an age like 7d.")]
Until = Annotated[str | None, typer.Option(help="Likewise; the time itself is left out.")]
Text = Annotated[str | None, typer.Option(help="In the message or the reply.")]
Fingerprint = Annotated[str | None, typer.Option(help="A model's fingerprint, or its start.")]
Reach = Annotated[int | None, typer.Option(help="Used a turn at least this far back.")]
_HIDDEN = {None: "", "rewound": " (rewound)", "restart": " (before a restart)"}
_SHOWN = 8  # candidates, besides the selected ones


@contextmanager
def _audit(db: str | None) -> Iterator["Audit"]:
    from dialogx.db.audit import Audit
    from dialogx.db.database import Database

    with closing(Database(db, read_only=True)) as database:
        yield Audit(database)


@app.command("list")
def list_replies(
    conversation: options.AnyConversation = None,
    since: Since = None,
    until: Until = None,
    text: Text = None,
    model: Fingerprint = None,
    min_reach: Reach = None,
    before: Annotated[int | None, typer.Option(help="Go on from this reply's id.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 20,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """The replies that dialogx wrote, latest first."""
    from dialogx.db.audit import Filter

    which = Filter.parse(conversation, since, until, text, model, min_reach, before)
    with _audit(db) as audit:
        found = list(islice(audit.replies(which), limit + 1))
    if as_json:
        say_json_array(found[:limit])
        return
    rows = [
        (r["id"], r["time"], one_line(r["conversation"], 24), r["reach"], r["model"][:8],
         f"{one_line(r['message'] or '(erased)', 60)} → {one_line(r['text'], 200)}")
        for r in found[:limit]
    ]  # fmt: skip
    say_table(("reply", "time (UTC)", "conversation", "reach", "model", "message → reply"), rows)
    if len(found) > limit:
        note(f"For older replies, add --before {found[limit - 1]['id']}.")


@app.command()
def show(
    name: Name = None,
    conversation: options.AnyConversation = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """A conversation's turns, its slots, and what each reply recalled. With none, list them."""
    from dialogx.report.changes import described

    name = conversation if name is None else name
    with _audit(db) as audit:
        if as_json:
            say_json_array(audit.conversations() if name is None else audit.transcript(name))
        elif name is None:
            rows = [(c["turns"], c["created"], c["conversation"]) for c in audit.conversations()]
            say_table(("turns", "since (UTC)", "conversation"), rows)
        else:
            for turn in audit.transcript(name):
                text = turn["text"].replace("\n", "\n" + " " * 8)
                speaker = one_line(turn["name"] or turn["role"]) + _HIDDEN[turn["hidden"]]
                say(f"{turn['position']:>6}  {speaker}: {text}")
                for words, source in map(described, turn["slots"]):
                    say(f"{'':8}[{one_line(words, 500)}{f' {source}' if source else ''}]")
                if turn["reply"] is not None:
                    recalled = ", ".join(map(str, turn["recalled"])) or "nothing"
                    say(f"{'':8}[reply {turn['reply']}, recalled {recalled}]")


@app.command()
def why(
    reply_id: Annotated[int | None, typer.Argument(help="Default: the latest reply.")] = None,
    conversation: options.AnyConversation = None,
    everything: Annotated[bool, typer.Option("--all", help="Every logged candidate.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """Why a reply was given: each candidate's score by part, and the exact prompt."""
    with _audit(db) as audit:
        log = audit.why(reply_id, conversation)
    if as_json:
        say_json(log)
        return
    say(f"Reply {log['id']} in {log['conversation']!r}, {log['time']:%Y-%m-%d %H:%M:%S} UTC")
    say(f"  turn {log['message_position']}, user: {one_line(log['message'] or '(erased)', 500)}")
    say(f"  turn {log['position']}, assistant: {one_line(log['text'])}\n")
    ranked = enumerate(log["candidates"])
    shown = [each for rank, each in ranked if everything or rank < _SHOWN or each["selected"]]
    if shown:
        say_table(
            ("turn", "used", "why", "score", *shown[0]["parts"], "text"),
            [
                (c["position"], "yes" if c["selected"] else "no", c["why"], c["score"],
                 *c["parts"].values(), f"{c['name'] or c['role']}: {one_line(c['text'], 200)}")
                for c in shown
            ],
        )  # fmt: skip
    settings = log["settings"]
    say(
        f"Earlier turns: {log['message_position'] - 1:,}, of which {len(log['candidates'])} are "
        f"logged. Selection: top-{settings['top_k']} + last-{settings['last_m']}."
    )
    say(f"Model {log['model']}, {sum(log['timings_ms'].values()):.0f} ms, ending: {log['ending']}.")
    prompt = log["prompt"] or "(erased, since it held a turn that was erased)"
    say("\nPrompt:\n  " + prompt.rstrip().replace("\n", "\n  "))


@app.command()
def scores(
    conversation: options.AnyConversation = None,
    since: Since = None,
    until: Until = None,
    text: Text = None,
    model: Fingerprint = None,
    min_reach: Reach = None,
    form: Annotated[
        Literal["csv", "jsonl"], typer.Option("--format", case_sensitive=False)
    ] = "csv",
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    db: options.Db = None,
) -> None:
    """Print every logged score, one a line, latest reply first."""
    from dialogx.db.audit import Filter
    from dialogx.report.scores import score_lines

    which = Filter.parse(conversation, since, until, text, model, min_reach)
    with _audit(db) as audit:
        for lines in score_lines(audit, which, as_csv=form == "csv" and not as_json):
            sys.stdout.buffer.write(lines.encode())


@app.command()
def report(
    name: Name = None,
    conversation: options.AnyConversation = None,
    out: Annotated[Path, typer.Option("--out", "-o")] = Path("report.html"),
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """Write a conversation and its relevance heatmap as one HTML file."""
    from dialogx.report.pages import conversation_page, save_page

    name = name or conversation or options.DEFAULT_CONVERSATION
    with _audit(db) as audit:
        save_page(conversation_page(audit, name), out)
    if as_json:
        say_json({"conversation": name, "path": str(out)})
    else:
        say(f"Wrote {out}. Open it in a browser.")


@app.command()
def verify(
    name: Name = None,
    conversation: options.AnyConversation = None,
    as_json: options.Json = False,
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Recompute the logged scores from the stored text. Exits with 1 if any differ."""
    from dialogx.agent import verify as checking
    from dialogx.agent.agent import Agent
    from dialogx.db.database import Database

    with Agent(Database(db, read_only=True), model, device) as agent:
        verdict = checking.verify(agent, name or conversation)
    if as_json:
        findings = [each._asdict() for each in verdict.findings]
        say_json(vars(verdict) | {"passed": verdict.passed, "findings": findings})
    else:
        for each in verdict.findings:
            reply = f" (reply {each.reply})" if each.reply else ""
            say(f"{each.kind}: {each.conversation!r}, turn {each.position}{reply}: {each.detail}")
        say(f"Replies verified: {verdict.verified:,}. Findings: {len(verdict.findings):,}.")
        if verdict.roughly:
            say(
                f"Another processor or onnxruntime release wrote {verdict.roughly:,} of them, so "
                f"those were checked to within {checking.ROUGH_TOLERANCE:g} point."
            )
    raise typer.Exit(0 if verdict.passed else 1)
