"""Runs statements in the ClickHouse that chdb holds. A request and its reply are each a line of JSON."""

import base64
import json
import os
import sys

import chdb

connection = chdb.connect(sys.argv[1])
replies = os.fdopen(3, "w")
for line in sys.stdin:
    request = json.loads(line)
    try:
        output = connection.query(request["SQL"], request["Format"]).bytes()
        reply = {"Output": base64.b64encode(output).decode()}
    except UnicodeDecodeError as error:
        reply = {"Error": error.object.decode(errors="replace")}
    except Exception as error:
        reply = {"Error": str(error)}
    print(json.dumps(reply), file=replies, flush=True)
