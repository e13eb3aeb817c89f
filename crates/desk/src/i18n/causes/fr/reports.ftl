
## Reports and metrics

report-one-grain = additionnez selon une seule des clés year, month et day
report-csv-language = indiquez la langue du tableur : en, es, fr ou pt
metrics-token-only = ce jeton ne peut lire que /metrics ; utilisez le jeton d’un utilisateur
metrics-token-user = un jeton pour les métriques n’appartient à aucun utilisateur ; omettez l’utilisateur
