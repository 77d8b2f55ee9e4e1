"""Times Recoll in process. Takes its configuration folder, and a JSON list of queries on stdin."""

import json
import sys
import time

from recoll import recoll


def time_query(database, text):
    start = time.perf_counter()
    query = database.query()
    count = query.execute(text)
    documents = query.fetchmany(min(count, 10)) if count > 0 else []
    hits = [
        {"url": document.url, "title": document.title, "snippet": query.makedocabstract(document)}
        for document in documents
    ]
    milliseconds = (time.perf_counter() - start) * 1000
    query.close()
    return {"query": text, "milliseconds": milliseconds, "hits": hits}


if __name__ == "__main__":
    database = recoll.connect(confdir=sys.argv[1])
    json.dump([time_query(database, text) for text in json.load(sys.stdin)], sys.stdout)
