decimal-mark = ,

## Pourquoi un job s’est terminé

because = {" "}: { $cause }
signal-named = le signal { $number } ({ $name })
signal-numbered = le signal { $number }
signal-memory = { $signal }, ce qui signifie qu’il a accédé à de la mémoire qui n’est pas la sienne
signal-abort = { $signal }, qu’un programme émet quand il détecte une erreur interne
signal-instruction = { $signal }, ce qui signifie souvent qu’il a été compilé pour un autre type de CPU
signal-arithmetic = { $signal }, ce qui indique souvent une division par zéro
signal-kill = { $signal }, qui sert à arrêter un processus sur-le-champ
why-killed = Il a été tué par { $signal }.
why-warned = Il a été tué par l’avertissement demandé avec --signal, car rien n’y intercepte ce signal.
    .portal = Il a été tué par le signal d’avertissement qu’il a demandé, car rien n’y intercepte ce signal.
next-catch = Interceptez le signal (dans un script, avec trap) ou retirez --signal.
    .portal = Interceptez le signal dans le script avec trap, ou retirez l’option --signal du script ou de « Autres options ».
why-not-runnable = Il s’est terminé avec le code 126, que le shell renvoie pour un fichier qu’il ne peut pas exécuter.
why-not-found = Il s’est terminé avec le code 127, que le shell renvoie pour une commande introuvable.
why-program-killed = Il s’est terminé avec le code { $code }, que le shell renvoie quand un programme est tué par { $signal }.
why-gave-up = Son programme a abandonné avec le code de sortie { $code } ; le cluster ne l’a pas arrêté.
why-build-failed = La compilation a échoué, le programme n’a donc pas été exécuté.
why-source-failed = Son programme s’est terminé avec le code 1, ou a été arrêté sur une erreur telle qu’un pointeur nul. La fin de sa sortie le précise.
why-app-not-listening = Elle n’écoute pas encore sur `{ $place }`. Si son journal montre qu’elle a démarré, elle écoute ailleurs ; prévenez l’équipe.
why-setuid = Sa sortie cite un programme qui a besoin des droits setuid, comme sudo, podman sans root ou sshfs. Les jobs ne les ont pas ici, sauf si un administrateur active allow_setuid sous [worker].
why-trapped = Son module WASI a planté{ $because }
why-not-started = Son programme n’a pas pu démarrer{ $because }
why-deadline = Il n’a pas pu démarrer à temps pour finir avant son échéance.
why-filled-disk = Son nœud l'a arrêté{ $because }
next-scratch = Écrivez moins, ou réservez l'espace dans $TMPDIR avec --tmp=TAILLE.
    .portal = Écrivez moins, ou réservez l’espace dans $TMPDIR en ajoutant --tmp=TAILLE dans « Autres options ».
why-output-disk = Le disque de son fichier de sortie était plein pendant l'exécution, donc une partie de la sortie peut manquer.
why-output-quota = Le quota de disque de son propriétaire était plein pendant l'exécution, donc une partie de la sortie peut manquer.
next-free-space = Libérez de l'espace et vérifiez ses résultats. S'ils sont incomplets, soumettez-le à nouveau.
next-mend = Corrigez cela et soumettez-le de nouveau, avec les mêmes ressources.
next-deadline = Soumettez-le de nouveau avec un --deadline plus tardif.
    .portal = Soumettez-le de nouveau avec une échéance plus tardive.
why-struck = Il a été arrêté en vertu des règles du laboratoire : { $cause }
why-cancelled-by = { $by } l’a annulé.
why-abandoned = Il a été annulé quand son srun ou salloc a disparu.
    .portal = Il a été annulé quand la commande qui l’a lancé depuis un terminal a disparu.
why-cancelled = Il a été annulé{ $because }
next-appeal = Si c’est une erreur, prévenez l’équipe : turno ticket open --kind appeal --job { $id }
    .portal = Si c’est une erreur, adressez un recours à l’équipe.
next-if-wanted = Soumettez-le de nouveau s’il est encore utile.
next-check-output = Il a pu se terminer sans que son nœud le dise. Regardez d’abord sa sortie : turno logs { $id }
    .portal = Il a pu se terminer sans que son nœud le dise. Regardez d’abord sa sortie.
why-node-failed = Son nœud est tombé en panne{ $because } Le job n’y est pour rien.
next-as-it-is = Soumettez-le de nouveau tel quel, et prévenez un administrateur si cela se reproduit.
next-allow-requeue = Soumettez-le de nouveau ; sans --no-requeue, un tel job est relancé tout seul.
    .portal = Soumettez-le de nouveau. Il n’a pas été relancé tout seul, car sa remise en file n’est pas autorisée.
why-preempted = Il a été préempté{ $because }
next-not-preemptible = Soumettez-le avec sbatch --requeue pour qu’il soit relancé, ou dans une partition sans préemption.
    .portal = Soumettez-le de nouveau en autorisant sa remise en file s’il est préempté, ou choisissez une partition sans préemption.
why-before = Auparavant : { $cause }.
next-terminal = Ses derniers messages sont dans le terminal de srun ; cherchez-y l’erreur.
    .portal = Ses derniers messages sont dans le terminal qui l’a lancé. Cherchez-y l’erreur.
next-output = Cherchez l’erreur à la fin de sa sortie : { $command }
    .portal = Cherchez l’erreur à la fin de sa sortie. Corrigez-la ensuite et soumettez le job de nouveau.
next-fix-source = Lisez les messages du compilateur, en commençant par la première erreur : { $command }
    .portal = Lisez ci-dessous les messages du compilateur, en commençant par la première erreur. Modifiez ensuite le code et soumettez-le de nouveau.
next-slurm-output = Il a tourné sous Slurm, qui n’a pas enregistré le nom de son fichier de sortie. Cherchez dans { $directory }.
why-reservation = Il a été arrêté à la fin de sa réservation { $name }.
next-reservation = Soumettez-le plus tôt dans la réservation, ou sans --reservation.
    .portal = Soumettez-le plus tôt dans la réservation, ou sans la réservation.
why-time-limit = Il a été arrêté à sa limite de temps de { $limit }.
why-hung = Il s’est peut-être bloqué, car ceci s’est produit avant : { $cause }.
next-more-time = Demandez plus de temps, par exemple --time={ $time }.
    .portal = Demandez plus de temps, par exemple { $time }.
why-partition-time = C’est le maximum que permet la partition { $partition }.
next-partition = Utilisez --partition={ $partition } --time={ $time }.
    .portal = Soumettez-le dans la partition { $partition }, avec une limite de temps de { $time }.
next-checkpoint = Faites-lui enregistrer son état quand il est averti (--signal=B:USR1@300), et continuez dans un autre job.
    .portal = Faites-lui enregistrer son état quand il est averti, et continuez dans un autre job. Pour qu’il soit averti, ajoutez --signal=B:USR1@300 dans « Autres options ».
why-memory-cause = Il a manqué de mémoire : { $cause }.
why-memory = Il a été arrêté car il lui fallait plus que ses { $memory } de mémoire.
why-went-on = Son script a continué et s’est terminé avec 0 : ses résultats sont peut-être incomplets.
next-more-memory = Demandez-en plus, par exemple --mem={ $memory }.
    .portal = Demandez plus de mémoire, par exemple { $memory }.
next-no-more-memory = Aucun nœud de sa partition n’en a plus ; réduisez le problème, ou cherchez de plus gros nœuds avec `sinfo -Nl`.
    .portal = Aucun nœud de sa partition n’a plus de mémoire. Réduisez le problème, ou cherchez de plus gros nœuds dans une autre partition.
count-cpus = { $count } CPU
why-use = Sur { $cpus }, il en a occupé { $busy }, et il a utilisé { $peak } sur { $memory } de mémoire.
why-guest-use = Sur { $cpus }, il en a occupé { $busy }, et son module a utilisé { $peak } sur { $memory } de mémoire.
next-nothing = Tout s’est bien passé.
next-failed-step = Le script a réussi, mais pas l’une de ses étapes. Pour voir laquelle : sacct -j { $id }
    .portal = Le script a réussi, mais pas l’une de ses étapes. Regardez ses étapes pour voir laquelle.
next-less = Tout s’est bien passé. Un job semblable démarrerait plus tôt avec { $options }.
    .portal = Tout s’est bien passé. Un job semblable démarrerait plus tôt s’il ne demandait que ce dont il a besoin.
why-gpu-fault = Un de ses GPU a été mis hors service pendant qu’il l’utilisait ({ $fault }).
next-gpu-fault = Vérifiez ses résultats ; s’ils manquent ou sont faux, soumettez-le de nouveau tel quel.
next-gpu-idle = Ses GPU sont restés presque inactifs : vérifiez que le programme les utilise et reçoit ses données assez vite, ou demandez-en moins.

## Pourquoi un job attend, et comment il tourne

list-and = { $first } et { $last }
list-or = { $first } ou { $last }
span-instant = moins d’une seconde
count-seconds =
    { $count ->
        [one] { $count } seconde
       *[other] { $count } secondes
    }
count-minutes =
    { $count ->
        [one] { $count } minute
       *[other] { $count } minutes
    }
count-hours =
    { $count ->
        [one] { $count } heure
       *[other] { $count } heures
    }
count-days =
    { $count ->
        [one] { $count } jour
       *[other] { $count } jours
    }
count-nodes =
    { $count ->
        [one] { $count } nœud
       *[other] { $count } nœuds
    }
count-tasks =
    { $count ->
        [one] { $count } tâche
       *[other] { $count } tâches
    }
count-jobs =
    { $count ->
        [one] { $count } job
       *[other] { $count } jobs
    }
count-times = { $count } fois
moment-ahead = { $date } (dans { $span })
state-in-words =
    { $state ->
        [PENDING] en attente
        [RUNNING] en cours
        [COMPLETING] se termine
        [COMPLETED] terminé
        [FAILED] échoué
        [CANCELLED] annulé
        [TIMEOUT] temps dépassé
        [OUT_OF_MEMORY] mémoire épuisée
        [NODE_FAIL] panne du nœud
        [PREEMPTED] préempté
        [REQUEUED] remis en file
        [SUSPENDED] suspendu
        [DEADLINE] échéance manquée
       *[other] { $state }
    }
tasks-in-state = { $count } { $state }
    .portal = { $state } ({ $count })
why-tasks = Les tâches du tableau { $id } en sont là : { $states }.
    .portal = Voici les tâches du tableau { $id }, par état : { $states }.
next-rerun-failed = Pour relancer seulement les tâches en échec, soumettez le même script avec : sbatch { $option }
    .portal = Une fois tout le tableau terminé, vous pouvez relancer seulement les tâches en échec.
next-rerun-cancelled = Pour lancer les tâches annulées, soumettez le même script avec : sbatch { $option }
    .portal = Une fois tout le tableau terminé, vous pouvez lancer les tâches annulées.
next-list-failed = Trop de tâches ont échoué pour les citer ici. Affichez l’état de chacune : sacct -X -j { $id }
    .portal = De nombreuses tâches ont échoué. Une fois tout le tableau terminé, vous pouvez relancer seulement celles-là.
why-ended = Le job { $id } s’est terminé en { $state } le { $ended }, après { $ran } sur { $nodes }.
    .portal = Le job { $id } a pris fin le { $ended }, après { $ran } sur { $nodes } (état : { $state }).
why-ended-early = Le job { $id } s’est terminé en { $state } le { $ended }, avant de démarrer.
    .portal = Le job { $id } a pris fin le { $ended }, avant de démarrer (état : { $state }).
why-rerun-preempted = Il est retourné en file d’attente { $times } ; sa dernière exécution a été préemptée après { $ran }.
why-rerun-node = Il est retourné en file d’attente { $times } ; sa dernière exécution a perdu son nœud après { $ran }.
why-rerun-requeued = Il est retourné en file d’attente { $times } ; sa dernière exécution a été remise en file après { $ran }.
gpus-own =
    { $count ->
        [one] son GPU
       *[other] ses { $count } GPU
    }
gpus-memory =
    { $count ->
        [one] , et a pris jusqu’à { $peak } de ses { $whole } de mémoire
       *[other] , et a pris jusqu’à { $peak } des { $whole } de mémoire de l’un d’eux
    }
why-gpus-so-far = Jusqu’ici, il a occupé { $gpus } à { $percent } %{ $memory }.
why-gpus-kept = Il a occupé { $gpus } à { $percent } %{ $memory }.
why-gpu-idle = L’un est inactif depuis { $span }.
gpu-part = { $shards }/{ $all } d’un GPU
gpu-part-own = sa part d’un GPU ({ $shards }/{ $all })
why-gpu-memory = Il a été arrêté car il a utilisé { $used } de mémoire GPU, alors que sa part du GPU partagé est de { $limit }.
next-more-gpu-memory = Demandez-en plus, par exemple --gpu-memory={ $memory }.
    .portal = Demandez plus de mémoire GPU, par exemple { $memory }.
asks-gpu-memory = { $memory } de mémoire GPU
supply-shards =
    { $count ->
        [0] aucune fraction de GPU
        [one] au plus 1 fraction d’un GPU
       *[other] au plus { $count } fractions d’un même GPU
    }
supply-shards-memory =
    { $count ->
        [one] au plus 1 fraction d’un GPU ({ $memory })
       *[other] au plus { $count } fractions d’un même GPU ({ $memory })
    }
why-running = Le job { $id } tourne sur { $nodes } depuis { $ran }.
why-pull-resolving = { $node } télécharge son image de conteneur et lit le manifeste de l’image.
why-pull-downloading = { $node } télécharge son image de conteneur et en a { $done } sur { $total }.
why-pull-unpacking = { $node } a téléchargé son image de conteneur et la décompresse.
why-pull-is-free = Cela ne compte pas dans sa limite de temps.
why-use-so-far = Jusqu’ici, sur { $cpus }, il en a occupé { $busy }, et il a utilisé jusqu’à { $peak } sur { $memory } de mémoire.
why-being-cancelled = { $by } l’a annulé, et ses processus sont en cours d’arrêt.
why-being-requeued = Il est en cours d’arrêt ({ $cause }). Il retournera ensuite en file d’attente.
why-being-evicted = Il est en cours d’arrêt ({ $cause }). Il se terminera ensuite, car il ne peut pas être remis en file.
why-completing = Son script est terminé, et ses étapes sont en cours d’arrêt.
why-suspended = Un administrateur l’a suspendu. Sa limite de temps ne court pas tant qu’il n’a pas repris.
why-runs-out = Sa limite de { $limit } expire le { $when }.
why-endless = Il n’a pas de limite de temps.
why-started = Le job { $id } a démarré sur { $nodes } il y a { $ran }.
why-node-away = Le worker de { $nodes } n'est pas connecté, donc turno ne voit pas si le job tourne encore.
why-node-silent = { $nodes } est hors service : il ne répond plus depuis plus de { $span }. Le job peut encore y tourner, ou être terminé.
why-kept = Le job est conservé. Au retour du nœud, turno récupère son résultat ou le laisse continuer.
why-cancel-waits = { $by } l'a annulé. Il se termine au retour du nœud, ou après { $span } de silence du nœud.
why-requeue-waits = Il est en cours d'arrêt ({ $cause }). Il retourne dans la file au retour du nœud, ou après { $span } de silence du nœud.
why-stop-waits = Il doit être arrêté ({ $cause }), ce qui attend le nœud.
why-fenced = Ce cluster abandonne les jobs d'un nœud silencieux depuis { $span }, et remet en file ceux qui le permettent.
next-await-node = Le plus sûr est d'attendre le nœud.
next-force-requeue = Pour le relancer ailleurs, au risque que deux copies écrivent les mêmes fichiers : scontrol requeue { $id }
    .portal = Vous pouvez le relancer ailleurs, au risque que deux copies écrivent les mêmes fichiers.
next-force-cancel = Pour l'abandonner : scancel { $id }
    .portal = Pour l’abandonner, annulez-le.
why-supervisor = Son processus superviseur sur { $node } ne répond pas, donc sa fin ou sa limite de temps peut être remarquée en retard. L'équipe est prévenue.
next-follow = Suivez sa sortie : turno logs -f { $id }
    .portal = Suivez sa sortie pendant qu’il tourne.
wait-pending = Le job { $id } est en attente ({ $reason }). Il a été soumis il y a { $waited }.
    .portal = Le job { $id } est en attente. Il a été soumis il y a { $waited }.
wait-held = Il est retenu, et ne démarrera pas avant d’être libéré.
next-release = Libérez-le : scontrol release { $id }
    .portal = Libérez-le pour qu’il puisse démarrer.
wait-admin = Un administrateur le retient, et il ne démarrera pas avant qu’un administrateur le libère.
next-ask-release = Demandez la raison à un administrateur, et qu’il lance : scontrol release { $id }
    .portal = Demandez à l’équipe pourquoi il est retenu, et demandez-lui de le libérer.
wait-directory = turno le retient, car un répertoire utilisé par les jobs de son propriétaire ne répond pas. Il est libéré quand le répertoire répond à nouveau.
next-directory = Si ce job n'utilise pas ce répertoire : scontrol release { $id }
    .portal = Si ce job n’utilise pas ce répertoire, libérez-le.
wait-restored = Il est retenu, car la base de données du cluster a été restaurée depuis une sauvegarde, et le job a pu tourner depuis.
next-restored = Cherchez sa sortie. S’il a tourné : scancel { $id }. Sinon : scontrol release { $id }
    .portal = Cherchez sa sortie. S’il a tourné, annulez-le. Sinon, libérez-le.
wait-begin = Il a demandé à ne pas démarrer avant le { $when }.
next-sooner = Pour qu’il démarre plus tôt : { $command }
    .portal = Vous pouvez le laisser démarrer dès qu’il y a de la place.
wait-licenses = Il attend des licences que d’autres jobs utilisent : { $names }.
wait-deadline = Pour respecter son échéance, il doit démarrer avant le { $when }.
wait-throttle = Le tableau permet { $tasks } à la fois, et en a { $running } en cours.
next-throttle = Pour en lancer davantage à la fois : { $command }
    .portal = Vous pouvez autoriser deux fois plus de tâches à la fois.
wait-reservation = Sa réservation { $name } commence le { $when }.
wait-reservation-barred = Sa réservation { $name } n’est plus pour { $user }, il ne peut donc pas démarrer.
wait-reservation-gone = Sa réservation { $name } est terminée ou supprimée, il ne peut donc pas démarrer.
next-unreserved = Pour le lancer hors de la réservation : { $command }
    .portal = Vous pouvez le lancer hors de la réservation.
wait-rule = Les règles du laboratoire le retiennent : { $breach }
wait-rules = Les règles du laboratoire le retiennent.
next-limits = Voyez vos limites et ce qui y compte : turno user show
    .portal = Voyez vos limites et ce qui y compte. S’il vous faut plus, demandez à l’équipe.
wait-reservation-ends = Il sera arrêté au plus tard le { $end }, à la fin de sa réservation.
wait-misfit = Il ne peut pas tourner sur le cluster tel qu’il est : { $misfit }.
next-change = Modifiez-le avec `scontrol update JobId={ $id }`, ou annulez-le : scancel { $id }
    .portal = Annulez-le, et soumettez un job adapté au cluster.
awaited-namesake = la fin du job { $job }, qui a le même nom
awaited-start = le démarrage du job { $job }
awaited-delay = { $delay } après le démarrage du job { $job }
awaited-end = la fin du job { $job }
awaited-success = la réussite du job { $job }
awaited-failure = l’échec du job { $job }
awaited-pair = la réussite de la tâche de même indice du job { $job }
awaited-more = { $count } de plus
awaited-both = { $first }, et { $last }
awaited-either = { $first }, ou { $last }
wait-dependency = Il attend { $awaited }.
wait-in-vain = Il attend { $awaited }, ce qui ne peut plus arriver ; il ne démarrera donc jamais.
next-see-fate = Voyez ce qu’est devenu ce job : turno why { $job }
    .portal = Voyez ce qu’est devenu le job { $job }.
next-see-progress = Voyez où il en est : turno why { $job }
    .portal = Voyez où en est le job { $job }.
next-lift = Pour le lancer quand même : { $command }
    .portal = Pour le lancer quand même, retirez sa dépendance.
next-else-cancel = Sinon, annulez-le : scancel { $id }
    .portal = Sinon, annulez-le.
wait-kept = Il y a de la place pour lui, mais il pourrait tourner encore quand le job { $other } doit y démarrer.
wait-kept-until = Il y a de la place pour lui, mais il pourrait tourner encore quand le job { $other } doit y démarrer, le { $when }.
wait-no-backfill = Il y a de la place pour lui, mais le job { $other } y passe en premier, et le comblement des creux (backfill) est désactivé.
plan-preempting = Des jobs préemptibles lui font place sur { $nodes }, il devrait donc démarrer d’ici le { $when }.
plan-whole = Il devrait démarrer d’ici le { $when } sur { $nodes } : plus tôt si d’autres jobs finissent en avance, et plus tard si un job prioritaire a besoin de ses nœuds.
plan-partial = Seuls les { $planned } premiers jobs en attente sont planifiés, et son tour vient après le { $when }.
plan-endless = Son démarrage est imprévisible, car il attend un job sans limite de temps.
plan-preemptible = Il est préemptible : il ne démarre que sur des nœuds dont aucun autre job ne veut, et n’a pas de début prévu.
why-rerun-pilot = La cause : { $cause }.
pilots-partition = La partition { $partition } obtient ses nœuds de Slurm, dans des allocations pilotes qui ne servent que { $user }.
pilots-soon = Il n’y a aucun pilote ; l’un va être soumis.
pilots-retry = Aucun nouveau pilote ne sera tenté avant { $when }.
pilots-most-for-user = { $user } a déjà tous les pilotes permis à un utilisateur.
pilots-most-in-all = La partition a déjà tous les pilotes qui lui sont permis ; le suivant viendra quand l’un partira.
pilots-no-submitter = Aucun pilote ne peut être soumis avant le retour du worker de { $node }.
pilots-unasked = Slurm n’a pas pu être interrogé sur les pilotes : { $cause }.
pilot-submitting = Le pilote { $id } est en cours de soumission.
pilot-queued = Le pilote { $id } est le job { $job } de Slurm ({ $state }) et n’a pas encore rejoint la partition.
pilot-running = Le pilote { $id } tourne sous le nom { $nodes } jusqu’au { $when }, et ne prend que les jobs dont la limite de temps finit avant.
pilot-endless = Le pilote { $id } tourne sous le nom { $nodes }.
pilot-refused = Le pilote { $id } n’a pas pu être soumis{ $because }
pilot-killed = Le pilote { $id }, job { $job }, a été arrêté dans Slurm ({ $state }){ $because }
pilot-useless = Le pilote { $id } a démarré, puis est parti faute de pouvoir prendre un des jobs en attente{ $because }
pilot-silent = Le pilote { $id } a été perdu{ $because }
next-pilots = Laissez-le en file ; `turno pilot list` montre les pilotes.
    .portal = Laissez-le en file jusqu’à ce qu’un pilote puisse le prendre.
next-pilots-troubled = Laissez-le en file, car turno réessaie. Si cela dure, montrez `turno pilot list --all` à la personne qui gère turno.
    .portal = Laissez-le en file, car turno réessaie. Si cela dure, prévenez l’équipe.
plan-nodes-away = Il n’a pas de début prévu avant le retour de ces nœuds.
plan-none = Il n’a pas encore de début prévu, car seuls les { $planned } premiers jobs en attente sont planifiés.
next-smaller = Avec { $change } il démarrerait maintenant : { $command }
    .portal = Avec { $change } il démarrerait maintenant.
next-ask-nodes = Demandez à un administrateur quand les nœuds reviennent ; `sinfo -R` et `sinfo -T` montrent ce qu’on en sait.
    .portal = Voyez ce qu’on sait des nœuds, ou demandez à l’équipe quand ils reviennent.
next-leave = Laissez-le en file : aucune demande plus petite ne démarrerait maintenant, et le resoumettre ne ferait que remettre son attente à zéro.
asks-memory = { $memory } de mémoire
asks-all-memory = toute la mémoire
asks-per-cpu = { $amount } par CPU
asks-per-gpu = { $amount } par GPU
asks-per-node = { $amount } sur chaque nœud
asks-per-task = { $amount } par tâche
asks-time = une limite de temps de { $limit }
asks-shared = un nœud partagé
asks-any-node = n’importe quel nœud, sans --nodelist,
    .portal = un libre choix des nœuds
asks-partition = la partition { $names }
needs-own-nodes = { $needs } sur { $nodes } en exclusivité
needs-nodes = { $needs } sur { $nodes }
needs-named = { $needs }, avec { $nodes },
needs-no-limit = sans limite de temps
needs-time = pendant { $limit }
wait-needs = Il lui faut { $needs } dans { $partitions }, { $time }.
wait-each-needs = Il faut à chaque tâche { $needs } dans { $partitions }, { $time }.
supply-one = Sur le seul nœud qu’il pourrait utiliser, il reste { $free }, et { $memory } de mémoire.
supply-many = Sur les { $nodes } nœuds qu’il pourrait utiliser, il reste { $free }, au plus { $cpus } et { $memory } de mémoire sur un seul ; { $idle }.
supply-none-idle = aucun n’est libre
supply-idle =
    { $count ->
        [one] { $count } est libre
       *[other] { $count } sont libres
    }
away-gpu = Le GPU { $position } de { $node } est hors service : { $cause }.
away-for-user = { $node } ne peut pas l'exécuter pour l'instant : { $cause }.
away-scratch = Il demande { $asked } d’espace temporaire, et il ne reste plus de { $free } sur aucun nœud qu’il pourrait utiliser.
away-drained =
    { $count ->
        [one] { $names } est hors service depuis le { $since } : { $reason }.
       *[other] { $names } sont hors service depuis le { $since } : { $reason }.
    }
away-down =
    { $count ->
        [one] { $names } est en panne, sans worker connecté.
       *[other] { $names } sont en panne, sans worker connecté.
    }
away-maintenance = { $nodes } pour maintenance
away-for-now = nouvel ordre
away-soon = La réservation { $name } prend { $nodes } du { $when } jusqu’à { $until }, et le job pourrait ne pas finir avant.
away-reserved = La réservation { $name } occupe { $nodes } jusqu’à { $until }.
ahead-fairshare = { $jobs } d’utilisateurs qui ont moins consommé leur part récemment
ahead-own = { $jobs } de { $user } également
ahead-age = { $jobs } soumis plus tôt
ahead-overdue = { $jobs } en attente depuis trop longtemps
ahead-partition = { $jobs } dans une partition prioritaire
ahead-qos = { $jobs } de QOS supérieure
ahead-size = { $jobs } que la taille favorise
ahead-nice = { $jobs } au --nice plus bas
    .portal = { $jobs } avec un ajustement de priorité plus favorable
order-overdue = Aucun job n’est devant lui : il a tant attendu qu’il passe en premier.
order-first = Aucun job n’est devant lui.
order-at-least = Au moins { $count } jobs sont devant lui : { $groups }.
order-alike =
    { $count ->
        [one] Devant lui se trouve { $groups }.
       *[other] Devant lui se trouvent { $groups }.
    }
order-mixed = { $count } jobs sont devant lui : { $groups }.
order-share = { $user } représente { $percent } % de l’usage récent du cluster, et se classe { $rank } sur { $all } au fairshare (voir sshare). L’usage compte pour moitié après { $span }.
    .portal = { $user } représente { $percent } % de l’usage récent du cluster, et se classe { $rank } sur { $all } au fairshare. L’usage compte pour moitié après { $span }.

## Courriels sur les jobs

job-began = Le job { $id } ({ $name }) a démarré
job-ended = Le job { $id } ({ $name }) est terminé : { $state }
job-requeued = Le job { $id } ({ $name }) a été remis en file d’attente
job-time-used = Le job { $id } ({ $name }) a utilisé { $percent } % de sa limite de temps
job-disappointed = Le job { $id } ({ $name }) ne pourra jamais démarrer
job-node-silent = Le job { $id } ({ $name }) est sur un nœud qui ne répond pas
job-unattended = Le job { $id } ({ $name }) a perdu son srun ou salloc
array-began = Le tableau de jobs { $id } ({ $name }) a démarré
array-ended = Le tableau de jobs { $id } ({ $name }) est terminé : { $state }
about-requeue = Son exécution s’est terminée en { $state }{ $because } Il recommencera depuis le début, sans action de votre part.
about-time-used = Il sera arrêté le { $end }. S’il lui faut plus, faites-lui enregistrer son état ou demandez dès maintenant du temps à l’équipe.
about-dependency = Sa dépendance ({ $dependency }) ne peut plus être satisfaite.
next-dependency = Annulez-le avec `scancel { $id }`, ou laissez-le démarrer avec `scontrol update JobId={ $id } Dependency=`.
    .portal = Annulez-le, ou retirez sa dépendance pour qu’il démarre.
about-unattended = Le srun ou salloc qui l'a lancé n'est plus connecté depuis dix minutes ou plus. Le job garde ses ressources et sa sortie jusqu'au retour de cette commande, ou jusqu'à sa limite de temps.
next-unattended = Si cette commande ne reviendra pas : scancel { $id }
    .portal = Si cette commande ne doit pas revenir, annulez le job.
next-failed-tasks = Pour relancer seulement les tâches qui n’ont pas abouti, soumettez-le avec --array={ $tasks }
    .portal = Vous pouvez relancer seulement les tâches qui n’ont pas abouti : { $tasks }.
next-list-tasks = Pour lister les tâches : sacct --jobs={ $id }
    .portal = Voyez les tâches sur la page du job { $id }.
heading-failed-task = La première tâche qui n’a pas abouti
heading-some-task = Une de ses tâches
heading-next = Que faire ensuite
heading-output = La fin de sa sortie
heading-errors = La fin de ses erreurs
fact-job = Job
fact-name = Nom
fact-state = État
fact-tasks = Tâches
fact-exit-code = Code de sortie
fact-signal = Signal
fact-submitted = Soumis
fact-started = Début
fact-ended = Fin
fact-run-time = Durée
fact-time-limit = Limite de temps
fact-restarts = Relances
fact-partition = Partition
fact-nodes = Nœuds
fact-cpu = Efficacité CPU
fact-memory = Efficacité mémoire
fact-gpu = Efficacité GPU
fact-gpu-memory = Mémoire GPU
fact-output = Sortie
fact-errors = Erreurs
count-gpus = { $count } GPU
share-of = { $percent } % de { $whole }
share-at-peak = { $percent } % ({ $peak } sur { $whole })
help-by-reply = Besoin d’aide ? Répondez à ce courriel : l’équipe recevra un ticket avec ce job en pièce jointe.
help-by-command = Besoin d’aide ? Lancez : turno ticket open --job { $id }
    .portal = Besoin d’aide ? Demandez-la sur la page du job, au lien ci-dessus.
digest-subject = { $count } nouvelles de vos jobs : { $summary }
digest = Il y a eu beaucoup de nouvelles de vos jobs en peu de temps : tout est réuni dans un seul courriel.
digest-began =
    { $count ->
        [one] { $count } démarrage
       *[other] { $count } démarrages
    }
digest-requeued = { $count } remis en file
digest-node-silent = { $count } sur un nœud qui ne répond pas
digest-about-silence = Les jobs sur un nœud qui ne répond pas sont conservés, et tournent peut-être encore. Le plus sûr est d'attendre le nœud. `scontrol requeue ID` en relance un ailleurs, au risque de deux copies, et `scancel ID` l'abandonne.
digest-warned =
    { $count ->
        [one] { $count } avertissement
       *[other] { $count } avertissements
    }
digest-more = Et { $count } de plus, à voir avec `sacct`.
digest-help = `turno why ID` explique chacun d’eux, et `turno logs ID` affiche sa sortie.

## Courriels sur les tickets

ticket-received = Nous avons bien reçu votre demande, sous le numéro { $ticket }. L’équipe vous répondra dès que possible.
ticket-opened = { $author } a ouvert le ticket { $ticket } :
ticket-written = { $author } a écrit sur le ticket { $ticket } :
ticket-noted = { $author } a écrit une note interne sur le ticket { $ticket }. Une réponse à ce courriel sera interne elle aussi.
ticket-closed = Le ticket { $ticket } est fermé. Si ce n’est pas réglé, une réponse le rouvre.
ticket-reopened = { $author } a rouvert le ticket { $ticket }.
ticket-assigned = { $author } vous a attribué le ticket { $ticket }.
ticket-copied = { $author } vous a mis en copie du ticket { $ticket }.
ticket-asks-for = Le ticket demande une dérogation à la règle { $rule }, jusqu’au { $until } : { $limits }
ticket-asks-to-lift = Le ticket demande de lever toute la règle { $rule }, jusqu’au { $until }.
ticket-unproven = Ce message est arrivé par courriel, et seule sa ligne From en indique l’auteur.
ticket-attached = Pièces jointes : { $names }
ticket-left-out = Écartés, car trop gros ou trop nombreux ({ $size } au plus chacun) : { $names }
ticket-outsider = { $author } ne figure pas sur le ticket : seule l’équipe a reçu ce message. Si c’est l’un de vous, renvoyez-le depuis votre adresse enregistrée.
ticket-kept-as-note = Un courriel à votre nom est devenu une note interne du ticket { $ticket }, car il ne répondait à aucun de vos courriels. Pour joindre le demandeur, répondez à celui-ci.
ticket-by-reply-alone = Pour écrire à votre tour, répondez à ce courriel.
ticket-by-reply = Pour écrire à votre tour, répondez à ce courriel. Sur le cluster : turno ticket show { $ticket }
    .portal = Pour répondre, répondez à ce courriel ou suivez le lien ci-dessus.
ticket-by-command = Pour tout lire et répondre : turno ticket show { $ticket }, turno ticket reply { $ticket }
    .portal = Pour tout lire et répondre, suivez le lien ci-dessus.

## Les règles du laboratoire et ses membres

sign-in-subject = Votre lien de connexion
sign-in = Ce lien vous connecte au portail. Il ne sert qu’une fois, et pendant { $minutes } minutes. Ne le transmettez à personne.
sign-in-unasked = Si vous ne l’avez pas demandé, vous n’avez rien à faire.
sign-in-unconfirmed-subject = Cette adresse ne permet pas encore de se connecter
sign-in-unconfirmed =
    Un administrateur a enregistré cette adresse pour le compte { $name }, et son titulaire ne l’a pas confirmée.

    Connectez-vous au cluster en tant que { $name } et lancez `turno user confirm-address { $address }`. Si vous n’y avez pas de shell, demandez à l’équipe de la confirmer en tant que root.
note-linked-subject = Une identité est liée à votre compte
note-linked = { $identity } peut désormais se connecter en votre nom. Si vous ne l’avez pas liée, prévenez l’équipe sans attendre.
note-address-subject = Les adresses de votre compte ont changé
note-address =
    { $by } a modifié les adresses du compte { $name }. Ce sont désormais : { $addresses }

    Si vous ne vous y attendiez pas, prévenez l’équipe sans attendre.
note-stopped-subject = Le job { $job } a été arrêté
note-stopped =
    Le job { $job } a été arrêté : { $breach }

    Pour contester : turno ticket open --kind appeal --job { $job }
    .portal =
        Le job { $job } a été arrêté : { $breach }

        Pour contester, ouvrez la page du job avec le lien ci-dessous.
note-directory-subject = Un répertoire utilisé par vos jobs ne répond pas
note-directory =
    Sur { $nodes }, un de vos jobs est bloqué dans un répertoire qui ne répond pas. L'équipe est prévenue.

    Vos jobs en attente peuvent être retenus jusqu'à ce qu'il réponde, puis démarrent d'eux-mêmes. Pour en lancer un qui n'utilise pas ce répertoire : scontrol release ID
    .portal =
        Sur { $nodes }, un de vos jobs est bloqué dans un répertoire qui ne répond pas. L'équipe est prévenue.

        Vos jobs en attente peuvent être retenus jusqu'à ce qu'il réponde, puis démarrent d'eux-mêmes. Pour en lancer un qui n'utilise pas ce répertoire, suivez le lien ci-dessous, ouvrez le job et libérez-le.
note-idle-subject = Le job { $job } bloque un GPU inactif
note-idle = Un GPU du job { $job } est inactif depuis { $idle }. { $message } (règle { $rule })
note-idle-last-subject = Le job { $job } bloque un GPU inactif
note-idle-last = Un GPU du job { $job } est inactif depuis { $idle }, et le job sera annulé s’il le reste encore { $time }. { $message } (règle { $rule })
note-app-idle-subject = { $app } est inactif et sera arrêté
note-app-idle = Votre { $app } (job { $job }) est inactif depuis { $idle }. Il sera arrêté s’il le reste encore { $time }, et ce qui n’est pas enregistré sera alors perdu. Pour le garder en marche, ouvrez-le : turno app open { $job }
    .portal = Votre { $app } (job { $job }) est inactif depuis { $idle }. Il sera arrêté s’il le reste encore { $time }, et ce qui n’est pas enregistré sera alors perdu. Pour le garder en marche, suivez le lien ci-dessous et ouvrez-le.
note-app-stopped-subject = { $app } a été arrêté
note-app-stopped = Votre { $app } (job { $job }) a été arrêté après { $idle } d’inactivité, pour que d’autres puissent utiliser ses ressources. Vos fichiers enregistrés sont conservés. Vous pouvez le relancer.
note-disk-subject = Vous utilisez trop d’espace disque
note-disk =
    Vous dépassez une limite de disque : { $breach }

    Si c’est encore le cas dans { $time }, vos jobs attendront que vous libériez de la place.
note-exception-subject = Vous avez une dérogation à la règle { $rule }
note-exception =
    { $message }

    Pour vous, jusqu’au { $until }, { $limits } : { $reason }
note-lifted-subject = Vous avez une dérogation à la règle { $rule }
note-lifted =
    { $message }

    Pour vous, jusqu’au { $until }, elle est levée : { $reason }
note-warning-subject = Un avertissement sur votre usage du cluster
note-warning =
    Vous avez un avertissement : { $grounds }

    Pour contester : turno ticket open --kind appeal
    .portal =
        Vous avez un avertissement : { $grounds }

        Pour contester, suivez le lien ci-dessous.
note-suspension-subject = Votre accès est suspendu
note-suspension =
    Votre accès est suspendu : { $grounds }

    Pour contester : turno ticket open --kind appeal
    .portal =
        Votre accès est suspendu : { $grounds }

        Pour contester, suivez le lien ci-dessous.
note-suspension-until-subject = Votre accès est suspendu
note-suspension-until =
    Votre accès est suspendu jusqu’au { $until } : { $grounds }

    Pour contester : turno ticket open --kind appeal
    .portal =
        Votre accès est suspendu jusqu’au { $until } : { $grounds }

        Pour contester, suivez le lien ci-dessous.
note-revocation-subject = Votre accès est révoqué
note-revocation =
    Votre accès est révoqué : { $grounds }

    Pour contester : turno ticket open --kind appeal
    .portal =
        Votre accès est révoqué : { $grounds }

        Pour contester, suivez le lien ci-dessous.
note-reinstatement-subject = Votre accès est rétabli
note-reinstatement = Votre accès est rétabli : { $grounds }
note-sponsor-subject = { $name } vous désigne comme responsable
note-sponsor =
    { $name } demande à utiliser le cluster, pour : { $purpose }
    Profil : { $profile }

    Répondez avec `turno user confirm { $name } --revision { $revision }` ou `decline`.
    .portal =
        { $name } demande à utiliser le cluster, pour : { $purpose }
        Profil : { $profile }

        Pour confirmer ou refuser la demande, suivez le lien ci-dessous.
note-approved-subject = Votre accès est approuvé
note-approved = Votre compte est { $name }. Commencez par `turno rules accept`.
    .portal = Votre compte est { $name }. Pour commencer, suivez le lien ci-dessous et acceptez les règles.
note-declined-subject = Votre demande d’accès est refusée
note-declined = Le motif : { $reason }

## Tickets ouverts par turno

matter-access-subject = { $name } demande un accès
matter-access =
    { $name } demande à utiliser le cluster, pour : { $purpose }
    Profil : { $profile }
    Responsable : { $sponsor }
matter-approval =
    { $name } attend l’approbation, pour utiliser le cluster pour : { $purpose }

    Un administrateur répond avec `turno user approve { $name } --revision { $revision }` ou `decline`.
    .portal =
        { $name } attend l’approbation, pour utiliser le cluster pour : { $purpose }

        Un administrateur l’approuve ou la refuse dans le portail, sous Personnes.
matter-approved = { $by } l’a approuvée.
matter-declined = { $by } l’a refusée : { $reason }
matter-renamed = La demande porte désormais sur le nom d’utilisateur { $name }, au lieu de { $former }.
matter-withdrawn = { $by } a retiré la demande.
matter-case-subject = Dossier { $case } : { $user } et la règle { $rule }
matter-case =
    { $what }.
    { $message }

    `turno case close { $case }` ou `turno case exempt { $case }` le règle.
    .portal =
        { $what }.
        { $message }

        Le cas se clôt sur sa page du portail.
matter-case-closed = { $by } a clos le dossier : { $reason }
matter-drain-subject = { $nodes } hors service : { $reason }
matter-drain =
    { $by } a mis { $nodes } hors service : { $reason }

    Une fois réparé : scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        { $by } a mis { $nodes } hors service : { $reason }

        Une fois réparé, remettez le nœud en service dans le portail, sous Nœuds.
matter-ailment-subject = { $nodes } hors service : { $reason }
matter-ailment =
    Aucun job ne démarre sur { $nodes } tant que ceci dure : { $reason }

    `turno doctor` sur place en dit plus.
matter-gpu-subject = GPU { $gpu } de { $nodes } hors service : { $reason }
matter-gpu =
    Le GPU { $gpu } de { $nodes } n’est attribué à aucun job : { $reason }

    Une fois réparé : scontrol update NodeName={ $nodes } State=RESUME
    .portal =
        Le GPU { $gpu } de { $nodes } n’est attribué à aucun job : { $reason }

        Une fois réparé, remettez le nœud en service dans le portail, sous Nœuds.
matter-silent-subject = { $nodes } est hors service
matter-silent =
    { $nodes } ne répond plus depuis plus longtemps que node_timeout. Ses jobs sont conservés, et tournent peut-être encore.

    Démarrez son worker ou réparez son réseau, et les jobs continuent. Si la machine est éteinte pour de bon, ceci les remet en file : scontrol update NodeName={ $nodes } State=DOWN Reason=off
    .portal =
        { $nodes } ne répond plus depuis plus longtemps que node_timeout. Ses jobs sont conservés, et tournent peut-être encore.

        Démarrez son worker ou réparez son réseau, et les jobs continuent. Si la machine est éteinte pour de bon, arrêtez-la dans le portail, sous Nœuds, ce qui les remet en file.
matter-account-subject = { $nodes } ne peut pas consulter les comptes
matter-account =
    Sur { $nodes } : { $reason }. Les jobs de cet utilisateur attendent ou tournent ailleurs, et `sinfo -R` liste les autres utilisateurs concernés.

    Essayez `getent passwd { $by }` là-bas. Le worker continue d'essayer de lui-même.
matter-directory-subject = Un répertoire de { $by } ne répond pas
matter-directory =
    Sur { $nodes } : { $reason }. Les jobs par lots de cet utilisateur attendent qu'il réponde, et ceux des autres continuent.

    Cherchez un montage bloqué avec `dmesg` là-bas.
matter-supervisor-subject = { $nodes } : { $reason }
matter-supervisor =
    Sur { $nodes } : { $reason }. Les autres jobs du nœud continuent.

    Le journal du worker donne l'id du processus. Si le processus est stoppé, `kill -CONT` le relance, tout comme l'annulation du job.
matter-over = C’est terminé sur { $nodes }.
matter-granted = { $by } a accordé une dérogation à la règle { $rule }, jusqu’au { $until } : { $limits }
matter-lifted = { $by } a levé toute la règle { $rule }, jusqu’au { $until }.

## Announcements, maintenance and changes of the configuration

note-announcement-subject = { $subject }
note-announcement =
    { $text }

    Écrit par { $by }.
announcement-has-more = { $subject } (pour le lire : turno announce --list)
note-maintenance-subject = Maintenance à partir du { $start }
note-maintenance = Une maintenance de { $nodes } est prévue du { $start } au { $end }. Un job n’y démarre avant que si sa limite de temps expire à temps.
note-maintenance-open-subject = Maintenance à partir du { $start }
note-maintenance-open = Une maintenance de { $nodes } est prévue à partir du { $start }, jusqu’à nouvel ordre. Un job n’y démarre avant que si sa limite de temps expire à temps.
note-maintenance-over-subject = La maintenance est terminée
note-maintenance-over = La maintenance de { $nodes } est terminée.
note-maintenance-off-subject = La maintenance est annulée
note-maintenance-off = La maintenance prévue le { $start } est annulée.
note-stranded-subject = Certains de vos jobs ne peuvent plus démarrer
note-stranded =
    Les réglages du cluster ont changé. Vos jobs en attente qui ne peuvent plus démarrer : { $count }

    { $jobs }

    Ils restent dans la file. Modifiez-les avec `scontrol update`, ou annulez-les.
    .portal =
        Les réglages du cluster ont changé. Vos jobs en attente qui ne peuvent plus démarrer : { $count }

        { $jobs }

        Ils restent dans la file tant que vous ne les modifiez ni ne les annulez.
wait-partition-closed = L’équipe a arrêté la partition { $names }. Ses jobs démarreront à sa réouverture.
notice-reserved = La réservation { $name } vous garde des CPU ou des GPU. Pour les utiliser, indiquez --reservation={ $name }.
ticket-asks-for-time = Le ticket demande d’ajouter { $more } à la limite de temps du job, qui est de { $limit }.
matter-time-granted = { $by } a porté la limite de temps du job { $job } à { $limit }.

## Welcome mail and classes

welcome-account-subject = Bienvenue sur { $cluster }
welcome-account = Vous pouvez maintenant utiliser le cluster { $cluster }. Votre compte est { $name }.
welcome-link = Le lien ci-dessous vous connecte une seule fois, dans les { $days } jours. Ensuite, la page de connexion vous en envoie un autre.
welcome-no-link = Connectez-vous au cluster en tant que { $name }. `turno login` vous y donne un lien vers le portail.
note-class-member-subject = Vous êtes dans la classe { $title }
note-class-member = Vous êtes dans la classe { $title } jusqu’au { $until }. Son responsable, { $sponsor }, peut lire le script et la sortie de chaque job que vous lancez dans le compte { $name }, et voit votre consommation.
note-class-invited-subject = { $sponsor } vous invite dans la classe { $title }
note-class-invited =
    Si vous rejoignez la classe { $title }, { $sponsor } pourra lire le script et la sortie de chaque job que vous lancez dans le compte { $name }.

    Pour la rejoindre : turno class join { $name }
    .portal =
        Si vous rejoignez la classe { $title }, { $sponsor } pourra lire le script et la sortie de chaque job que vous lancez dans le compte { $name }.

        Pour la rejoindre, suivez le lien ci-dessous.
note-class-over-subject = Vous n’êtes plus dans la classe { $title }
note-class-over = Vous n’êtes plus dans la classe { $name }. Vous gardez votre accès au cluster.
note-class-access-over-subject = Vous n’êtes plus dans la classe { $title }
note-class-access-over = Vous n’êtes plus dans la classe { $name }, et votre accès au cluster a donc pris fin. Ce n’est pas une sanction. Vos jobs en cours se terminent, ceux en attente sont annulés, et vos fichiers restent. Pour continuer à utiliser le cluster, ouvrez un ticket.
notice-class = Ce job relève de la classe { $name }, et { $sponsor } peut donc lire son script et sa sortie.
