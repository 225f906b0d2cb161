"""What scoring costs beside encoding the question, on chats with questions."""

import argparse
import statistics
import time

from dialogx import Agent
from dialogx.corpora.questions import read_questions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="its first chat is used")
    parser.add_argument("--model")
    args = parser.parse_args()
    chat, questions = next(read_questions(args.data))
    encoding, recalling = [], []
    with Agent(":memory:", args.model) as agent:
        agent.import_chats([chat])
        for question in questions * 2:
            start = time.perf_counter()
            agent.encoder.query(question.text)
            middle = time.perf_counter()
            agent.recall(chat.id, question.text, k=10)
            encoding.append(1000 * (middle - start))
            recalling.append(1000 * (time.perf_counter() - middle))
    alone, whole = map(statistics.median, (encoding, recalling))
    print(f"{len(chat.messages)} turns: encoding the question {alone:.1f} ms, a whole recall() "
          f"{whole:.1f} ms ({whole / alone:.2f}x)")  # fmt: skip


if __name__ == "__main__":
    main()
