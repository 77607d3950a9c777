import sys

import duckdb

connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": f"{sys.argv[1]}.spill"})
connection.execute("SET enable_progress_bar = false")
connection.execute("CREATE TABLE sorted AS SELECT * FROM read_csv(?) ORDER BY 1, 2", [sys.argv[1]])
