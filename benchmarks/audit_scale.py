"""The audit commands on a thousand turns and on a million. The log is synthetic: no model runs."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from dialogx.core.settings import PARTS
from dialogx.db.audit import Audit, Filter
from dialogx.db.database import Database

TURNS_EACH = 1000
TIME = "'2027-01-01 00:00:00.000000'"


def fill(db: str, turns: int) -> None:
    """Every second turn is a reply that logs up to 64 candidates."""

    def upto(count: int) -> str:
        rows = f"SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}"
        return f"(WITH RECURSIVE n(i) AS ({rows}) SELECT i FROM n) n"

    statements = [
        f"""dialogx_conversations (id, name, turns, created, revision, pruned_at)
        SELECT i, 'user' || i, {TURNS_EACH}, {TIME}, 0, 0 FROM {upto(turns // TURNS_EACH)}""",
        f"""dialogx_turns (conversation_id, position, role, time, checksum, text)
        SELECT id, i, 'user', {TIME}, '', 'Turn ' || i || ' is about as long as a real one is.'
        FROM dialogx_conversations CROSS JOIN {upto(TURNS_EACH)}""",
        """dialogx_replies (conversation_id, position, message_position, model, ending, settings,
            timings_ms, arithmetic, reach, prompt)
        SELECT conversation_id, position, position - 1, 'model', 'stop',
            '{"top_k": 3, "last_m": 3}', '{}', '', 2,
            text || text || text || text || text || text || text || text
        FROM dialogx_turns WHERE position / 2 * 2 = position ORDER BY 1, 2""",
        f"""dialogx_scores (reply_id, position, score, {", ".join(PARTS)})
        SELECT id, message_position - i, 0.1 * i, {", ".join(["0.3"] * len(PARTS))}
        FROM dialogx_replies CROSS JOIN {upto(64)} WHERE i < message_position""",
    ]
    with closing(Database(db)) as database:
        for statement in statements:
            with database.write() as connection:
                connection.exec_driver_sql(f"INSERT INTO {statement}")


def run(db: str, *arguments: str, megabytes: float = float("inf")) -> float:
    """Read the command's output, or its first `megabytes`. Returns its peak memory in MB."""
    command = [sys.executable, "-m", "dialogx", "audit", *arguments, "--db", db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        peak = 0.0
        while megabytes > 0 and process.stdout.read(10**6):
            megabytes -= 1
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            peak = max([peak, *(int(each.split()[1]) for each in lines if "VmHWM" in each)])
        assert megabytes <= 0 or process.wait() == 0
        process.kill()
    return peak * 1024 / 1e6


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - start)


def jobs(db: str) -> dict[str, Callable[[], object]]:
    audit = Audit(Database(db, read_only=True))

    def page(which: Filter) -> object:
        return list(islice(audit.replies(which), 20))

    return {
        "Audit.why": partial(audit.why, 250),
        "Audit.replies, a page": partial(page, Filter()),
        "Audit.replies, one conversation": partial(page, Filter("user1")),
        "dialogx audit why": partial(run, db, "why", "250"),
        "dialogx audit list": partial(run, db, "list"),
        "dialogx audit list --text (no match)": partial(run, db, "list", "--text", "zebra"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dbs", nargs=2, help="two empty databases; the default is SQLite")
    args = parser.parse_args()
    with TemporaryDirectory() as scratch:
        small, large = args.dbs or (f"{scratch}{os.sep}{name}.db" for name in ("small", "large"))
        fill(small, 1_000)
        fill(large, 1_000_000)
        for (name, few), many in zip(jobs(small).items(), jobs(large).values(), strict=True):
            pairs = [(milliseconds(few), milliseconds(many)) for _ in range(11)]
            one, other = map(statistics.median, zip(*pairs, strict=True))
            print(f"{name:38} {one:7.1f} ms, then {other:7.1f} ms ({other / one:.2f}x)", flush=True)
        for db, megabytes in (small, 4), (large, 4), (large, 400):
            peak = run(db, "scores", megabytes=megabytes)
            print(f"audit scores, {Path(db).stem}, {megabytes} MB out: {peak:.0f} MB resident")


if __name__ == "__main__":
    main()
