
## Reports and metrics

report-one-grain = sum by only one of year, month and day
report-csv-language = give the language of the spreadsheet: en, es, fr or pt
metrics-token-only = this token can only read /metrics; use a user's token
metrics-token-user = a token for the metrics belongs to no user; leave out the user
