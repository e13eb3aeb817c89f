
## Reports and metrics

report-one-grain = some por apenas uma das chaves year, month e day
report-csv-language = informe o idioma da planilha: en, es, fr ou pt
metrics-token-only = este token só pode ler /metrics; use o token de um usuário
metrics-token-user = um token para as métricas não pertence a nenhum usuário; omita o usuário
