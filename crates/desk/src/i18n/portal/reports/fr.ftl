
## The committee's report

report-title = Rapport pour le comité
report-period = { $cluster }, du { $first } au { $last }
report-made = Établi le { $date }. Les heures sont dans le fuseau { $zone }.
report-print-hint = Pour l’imprimer ou l’enregistrer en PDF, utilisez la commande Imprimer du navigateur.
report-percent = { $amount } %
report-of-capacity = { $share } de la capacité
report-user-count = { $count ->
    [one] de { $count } utilisateur
   *[other] de { $count } utilisateurs
}
report-longest-is = maximum : { $time }
report-answered-in = réponse médiane : { $time }
report-share = Part

## Use and capacity

report-use = Usage et capacité
report-use-hint = Les CPU et les GPU d’un job lui sont alloués tant qu’il s’exécute, qu’il les occupe ou non. La capacité est celle de tous les nœuds jusqu’à présent, y compris ceux qui étaient hors service. Le taux d’utilisation est le rapport entre les heures allouées et la capacité.
report-estimated = La capacité avant le { $date } n’a pas été enregistrée ; elle est supposée égale à celle de la semaine suivante.
report-capacity = Capacité
report-held = Allouées aux jobs
report-utilisation = Taux d’utilisation
report-out-of-service = Hors service

## Idle GPUs

report-idle-gpus = Heures GPU inactives
report-idle-gpus-hint = La charge des GPU d’un job est mesurée pendant son exécution. Un GPU alloué dix heures avec une charge moyenne de 30 % est occupé trois heures et inactif sept heures.
report-gpu-busy = Allouées et occupées
report-gpu-idle = Allouées mais inactives
report-gpu-unmeasured = Allouées, charge non mesurée
report-gpu-free = Non allouées
report-gpu-idle-short = GPU inactifs

## Waits

report-waits = Attentes
report-waits-hint = Il s’agit des jobs qui ont démarré pour la première fois pendant la période. L’attente va de la soumission à ce démarrage. Elle commence plus tard si le job était retenu, ou attendait un autre job ou une heure choisie par son propriétaire.
report-wait = Attente
report-wait-ranges = Jobs par durée d’attente
report-mean-wait = Attente moyenne
report-longest = Maximum
report-overall = { $time } sur l’ensemble
report-up-to = Jusqu’à { $time }
report-over = Plus de { $time }

## Who used the cluster

report-by-group = Usage par groupe (compte)
report-by-sponsor = Usage par responsable actuel
report-by-partition = Usage par partition
report-no-account = Sans compte
report-no-sponsor = Sans responsable
report-no-partition = Non enregistrée
report-others = Tous les autres

## Tickets, publications and decisions

report-tickets = Tickets et délais de réponse
report-tickets-hint = Il s’agit des tickets ouverts pendant la période. Le délai court jusqu’à la première réponse de l’équipe, nuits et week-ends compris. Il n’est mesuré que pour les tickets écrits par des utilisateurs.
report-opened = Ouverts
report-closed = Fermés
report-answered = Avec réponse
report-unanswered = Encore sans réponse
report-median-answer = Délai médian de réponse
report-publications-hint = Les utilisateurs déclarent leurs publications. Celles-ci datent des années que touche la période, ou n’ont pas d’année et ont été déclarées pendant la période.
report-reported-by = Déclarée par
report-publications-left-out = Autres publications qui ne sont pas listées : { $count }. Choisissez une période plus courte.
report-decisions = Décisions
report-decisions-hint = Elles proviennent du journal d’audit. Les décisions d’accès sont comptées. Les changements de règles, les sanctions, les dérogations et les dossiers clos sont aussi listés.
report-log-pruned = Les entrées antérieures au { $date } ont été purgées, et manquent ici.
report-go-verify = Vérifier le journal
report-go-summary = Voir l’effet de chaque règle

## Export

report-export = Heures pour un tableur
report-rows = Une ligne par
report-month = Mois
report-day = Jour
report-numbers = Votre tableur utilise
report-decimal-point = le point décimal (1.5)
report-decimal-comma = la virgule décimale (1,5)
report-download = Télécharger
