
## Reports and metrics

report-one-grain = sume solo por una de las claves year, month y day
report-csv-language = indique el idioma de la hoja de cálculo: en, es, fr o pt
metrics-token-only = este token solo puede leer /metrics; use el token de un usuario
metrics-token-user = un token para las métricas no pertenece a ningún usuario; omita el usuario
