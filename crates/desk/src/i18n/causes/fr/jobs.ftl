# Refusals, warnings and causes about jobs, as translations of ../en/jobs.ftl.

## Frames that join other texts

job-frame-chain = { $text } : { $text_cause }
job-frame-place = { $name } : { $text }
job-frame-advice = { $text } ; { $text_more }
job-frame-line = { $file }, ligne { $count } : { $text }
job-frame-node = sur { $node }, { $text }
job-frame-step = à l’étape { $step }, { $text }
job-choose-from = choisissez parmi { $names }
job-list-more =
    { $count ->
        [one] { $names } et { $count } autre
       *[other] { $names } et { $count } autres
    }

## Counts

job-count-cpu = { $count } CPU
job-count-cpus = { $count } CPU
job-count-gpu = { $count } GPU
job-count-gpus = { $count } GPU
job-count-core = { $count } cœur
job-count-cores =
    { $count ->
        [one] { $count } cœur
       *[other] { $count } cœurs
    }
job-count-node = { $count } nœud
job-count-nodes =
    { $count ->
        [one] { $count } nœud
       *[other] { $count } nœuds
    }
job-count-task = { $count } tâche
job-count-tasks =
    { $count ->
        [one] { $count } tâche
       *[other] { $count } tâches
    }
job-count-job = { $count } job
job-count-jobs =
    { $count ->
        [one] { $count } job
       *[other] { $count } jobs
    }
job-count-running-job = { $count } job en cours
job-count-running-jobs =
    { $count ->
        [one] { $count } job en cours
       *[other] { $count } jobs en cours
    }
job-count-unfinished-job = { $count } job non terminé
job-count-unfinished-jobs =
    { $count ->
        [one] { $count } job non terminé
       *[other] { $count } jobs non terminés
    }
job-count-file = { $count } fichier
job-count-files =
    { $count ->
        [one] { $count } fichier
       *[other] { $count } fichiers
    }
job-count-second = { $count } seconde
job-count-seconds =
    { $count ->
        [one] { $count } seconde
       *[other] { $count } secondes
    }
job-count-message = { $count } message
job-count-messages =
    { $count ->
        [one] { $count } message
       *[other] { $count } messages
    }
job-count-memory-error = { $count } erreur de mémoire
job-count-memory-errors =
    { $count ->
        [one] { $count } erreur de mémoire
       *[other] { $count } erreurs de mémoire
    }
job-count-bytes =
    { $count ->
        [one] { $count } octet
       *[other] { $count } octets
    }

## Sizes, ranges and labels

job-too-large = { $text_what } dépasse la limite de { $text_limit } ; { $text_advice }
job-control-character = { $text_what } contient un saut de ligne ou un autre caractère de contrôle ; retirez-le
job-path-zero-byte = { $text_what } contient un octet nul, ce qu’aucun chemin ne peut contenir
job-incomplete = le serveur n’a pas reçu { $text_what } en entier : { $text }
job-what-script = le script
job-what-module = le module
job-what-module-data = les données du module
job-what-command = la commande
job-what-image = le nom de l’image
job-what-request = la requête
job-what-arguments = la liste des arguments
job-what-environment = l’environnement
job-what-name = le nom du job
job-what-account = le compte
job-what-qos = la QOS
job-what-reservation = la réservation
job-what-comment = le commentaire
job-what-search = le nom à chercher
job-what-host = le nom de la machine qui soumet le job
job-what-working-folder = le dossier de travail
job-what-file-name = le nom du fichier
job-what-error-file = le nom du fichier d’erreurs
job-what-output-file = le nom du fichier de sortie
job-what-input-file = le nom du fichier d’entrée
job-what-mount-folder = le dossier d’un montage
job-what-mount-place = l’emplacement d’un montage
job-advice-shorten = faites plus court
job-advice-script-size = gardez les données dans des fichiers, et envoyez d’abord un gros module
    .portal = mettez les données dans « Fichiers d’entrée »
job-advice-arguments-size = passez les données longues dans un fichier
job-advice-environment-size = supprimez les grosses variables, ou utilisez --export
job-advice-request-size = gardez les grosses données dans des fichiers sur le cluster
job-out-of-range = { $text_field } doit être entre { $min } et { $max }
job-field-names = le nombre de noms dans { $field }
job-field-name-length = la longueur d’un nom dans { $field }
job-field-gpu-model = la longueur de gpus.model
    .portal = la longueur du nom du modèle de GPU
job-field-partitions = le nombre de partitions
job-field-required-nodes = le nombre de nœuds exigés
job-field-excluded-nodes = le nombre de nœuds exclus
job-filter-too-long = un filtre a au plus { $max } éléments ; demandez en plusieurs fois

## Submitting a job

job-account-none = { $user } n’est pas dans le compte { $name } ; retirez --account, ou demandez à un administrateur
job-account-other = { $user } n’est pas dans le compte { $name } ; choisissez parmi { $accounts }
job-account-label = le compte { $name } n’est qu’une étiquette ; le job est imputé à { $account }
job-qos-no-effect = --qos={ $name } est sans effet : ce cluster n’a que la QOS { $qos }
job-no-such-qos = vous n’avez pas la QOS { $name } ; choisissez parmi { $names }
job-warning-signal-range = warning.signal doit être entre 1 et 64
    .portal = le signal de --signal doit être entre 1 et 64
job-signal-early = --signal arriverait avant le début, il arrive donc au bout de { $time }
job-deadline-passed = l’échéance de --deadline est passée ; donnez-en une plus tardive
job-deadline-too-near = la limite de temps va au-delà de --deadline, le job ne tournera donc pas
job-other-cluster = --clusters nomme un autre cluster, et le job va sur celui-ci, { $name }
job-no-such-reservation = il n’y a pas de réservation { $name } ; `sinfo -T` les liste
    .portal = il n’y a pas de réservation { $name } ; la vue d’ensemble les liste
job-reservation-closed = la réservation { $name } n’est pas pour { $user } ; retirez --reservation, ou demandez à un administrateur
job-mail-too-many = --mail-user accepte au plus { $max } adresses
job-mail-address = --mail-user={ $address } : écrivez une adresse comme nom@example.org
job-mail-outside = --mail-user={ $address } : vos jobs peuvent écrire à { $max } adresses extérieures, puis à une de plus par jour ; prenez-en une déjà utilisée, ou retirez l’option
job-array-attached = on ne peut pas s’attacher à un tableau ; soumettez-le avec sbatch
    .portal = on ne peut pas s’attacher à un tableau ; soumettez-le depuis « Soumettre un job »
job-array-needs-script = un tableau a besoin d’un script à lancer
job-key-reused = cette Idempotency-Key a créé le job { $id } à partir d’une autre requête ; utilisez une nouvelle clé
    .portal = ce formulaire a déjà créé le job { $id } avec d’autres valeurs ; ouvrez-le de nouveau
job-key-unknown = vous n’avez soumis aucun job avec cette clé
job-scripts-full = vos scripts conservés dépasseraient { $limit } ; demandez à un administrateur d’augmenter max_scripts_per_user ou de régler [retention], et gardez les données dans des fichiers plutôt que dans des scripts
job-x11-cookie = x11.cookie doit faire { $bytes } octets
    .portal = le cookie X11 doit faire { $bytes } octets
job-native-only = --multi-prog, --task-prolog, --task-epilog et --x11 ne fonctionnent qu’avec des programmes natifs, et cette étape tourne dans le bac à sable WASI
job-multi-prog-ranges = un fichier --multi-prog a au plus { $max } plages de tâches ; réunissez les plages voisines, et utilisez %t
job-multi-prog-command = chaque entrée de "programs" a besoin d’une commande
    .portal = chaque ligne d’un fichier --multi-prog a besoin d’une commande
job-attached-one-task = un job auquel on s’attache est une seule tâche simple ; demandez-le avec "allocate", et lancez-y une étape
    .portal = un job auquel on s’attache est une seule tâche simple ; soumettez un script qui lance ses tâches avec srun
job-begin-after-deadline = --begin ne précède pas --deadline ; corrigez l’un des deux
job-memory-needs-gpus = --mem-per-gpu a besoin de GPU ; demandez-en, ou utilisez --mem
    .portal = --mem-per-gpu a besoin de GPU ; remplissez « GPU », ou utilisez « Mémoire » à la place
job-time-min-too-long = --time-min est plus long que --time ; corrigez l’un des deux
    .portal = --time-min est plus long que la limite de temps ; corrigez l’un des deux
job-fewer-nodes = avec { $text_tasks }, on ne peut pas utiliser { $nodes } nœuds, le job en reçoit donc { $given }
job-not-wasm = ce n’est pas un module WebAssembly : il ne commence pas par \0asm
job-runs-once = { $name } n’utilise pas MPI, il ne s’exécute donc qu’une fois, bien que le job ait { $tasks } tâches ; demandez des threads avec --cpus-per-task, ou lancez des copies avec srun
    .portal = { $name } n’utilise pas MPI, il ne s’exécute donc qu’une fois, bien que le job ait { $tasks } tâches ; pour des threads, remplissez plutôt « CPU par tâche »
job-sources-too-many = un job a au plus { $max } fichiers sources ; compilez un programme plus grand avec un script
job-sources-none = il n’y a aucun fichier à compiler ; son nom doit se terminer par .c, .cpp ou équivalent
job-source-name = { $name } ne peut pas être le nom d’un fichier source ; prenez-en un sans dossier, qui commence par une lettre ou un chiffre
job-sources-same-name = deux fichiers sources s’appellent { $name } ; renommez l’un d’eux
job-source-zero-byte = { $name } contient un octet nul, ce n’est donc pas du code source ; enregistrez-le en texte brut, en UTF-8
job-what-sources = le code source
job-advice-sources-size = gardez les données dans des fichiers d’entrée
job-modules-full = vos modules conservés dépasseraient { $limit } ; chacun est supprimé un jour après son envoi, dès qu’aucun job n’en a besoin
job-module-unknown = vous n’avez envoyé aucun module { $digest } récemment ; envoyez-le par POST à { $path }
    .portal = le module n’est plus conservé ; choisissez-le de nouveau dans « Ou un fichier à lancer »
job-folder-not-absolute = donnez "chdir" ou "submit_dir" sous forme de chemin absolu
    .portal = le dossier de travail doit être un chemin qui commence par / ; corrigez-le, ou laissez-le vide
job-foreign-directives = { $name } : les lignes #PBS et #BSUB sont sans effet dans turno ; écrivez-les en lignes #SBATCH
job-one-program = donnez un seul élément parmi "script", "sources", "module" et "command"
    .portal = saisissez un script ou choisissez un fichier à lancer, mais pas les deux
job-argument-zero-byte = un argument contient un octet nul, qu’on ne peut passer à aucun programme
job-private-tmp-folder = le job a ses propres /tmp et /dev/shm, il ne peut donc pas utiliser { $path } ; choisissez un autre dossier
job-too-many-mounts = un job a au plus { $max } montages ; montez un dossier qui les contient
job-mount-needs-folder = un montage a besoin d’un dossier sur le nœud
job-mount-place = impossible de monter sur { $place } : le dossier de travail est /, choisissez donc un emplacement comme /data
job-mount-twice = deux dossiers sont montés sur { $place } ; donnez à chacun son emplacement
job-view-network-both = --allow-network et --no-network se contredisent ; n’en gardez qu’une
job-view-workdir-relative = --container-workdir doit commencer par /, comme /workspace
job-view-wasi = un job WASI n’accepte pas d’option --container, et seul un module accepte --mount ; dans un script, donnez-la à srun
job-view-needed = les montages et --container-workdir exigent --contain ou --container-image ; sans elles, le job voit déjà tous vos fichiers
job-view-home = un job confiné n’accepte pas --container-mount-home ; indiquez avec --mount les dossiers dont il a besoin
job-view-not-utf8 = { $path } n’est pas en UTF-8, comme doivent l’être les chemins d’un bac à sable ou d’une image ; renommez-le
job-view-place = rien ne peut être monté sur { $place } ; choisissez un emplacement comme /data
job-view-working-folder = { $path } ne peut pas être le dossier de travail d’un bac à sable ou d’une image ; placez-vous dans un de vos dossiers, ou indiquez --chdir
job-view-stream = le job ne voit pas { $path } ; choisissez un fichier de son dossier de travail, ou donnez-lui le dossier de ce fichier avec --mount
job-view-by-rule = le job est confiné, comme l’exige la règle { $rule } : de vos fichiers, il ne voit que son dossier de travail et ses montages
job-view-in-home = ce qu’un job confiné crée à la racine de votre dossier personnel n’y apparaît qu’à sa fin ; mieux vaut travailler dans un sous-dossier
job-view-secrets = le job confiné ne reçoit pas { $names }, qui peut être secret ; pour passer une variable, nommez-la comme dans --export=ALL,NAME
job-view-network-rule = le job ne peut pas avoir de réseau ; retirez --allow-network
job-view-network-site = aucun job de ce cluster n’a de réseau ; retirez --allow-network
job-view-network-parent = un job confiné sans réseau ne peut pas en donner un à un autre job ; retirez --allow-network
job-view-parent-folder = un job confiné ne peut pas en lancer un autre dans { $path } ; indiquez avec --chdir un dossier de { $folder }
job-view-parent-module = un job confiné ne peut pas lancer de module WASI ; soumettez le module comme un job à part, de l’extérieur
job-view-parent-other = ce que lance un job confiné a son image et ses montages ; donnez ces options au premier job
job-view-parent-mail = un job confiné ne peut pas envoyer de courriel à { $address } ; donnez ce --mail-user au premier job
job-view-step = une étape ne peut être confinée que si son job l’est ; donnez --contain à sbatch ou salloc
job-view-x11 = --x11 donnerait tout votre affichage à un job confiné ; retirez-la
job-view-cannot-contain = aucun nœud de { $text_scope } ne peut confiner un job ; demandez à un administrateur de lancer `turno doctor` sur les nœuds
    .portal = aucun nœud de { $text_scope } ne peut confiner un job ; demandez à un administrateur de vérifier les nœuds
job-view-old-workers = les workers de { $text_scope } sont trop anciens pour les jobs confinés et les images ; demandez à un administrateur de les mettre à jour
job-view-old-worker = le worker de { $node } est trop ancien pour les jobs confinés et les images ; demandez à un administrateur de le mettre à jour
job-view-not-contained = le job n’est pas confiné ; soumettez-le à nouveau
job-view-no-images = aucune image n’est autorisée ; retirez --container-image
job-view-registry = l’image { $name } n’est pas autorisée ; prenez-en une de { $names }
job-view-trial-network = il demande un réseau
job-view-trial-files = il a besoin de fichiers qu’un job confiné ne verrait pas
job-image-name-malformed = ce n’est pas le nom d’une image ; écrivez-le comme ubuntu:24.04, nvcr.io#nvidia/pytorch:24.01-py3 ou ./image.tar
job-image-name-digest = l’empreinte d’une image est sha256: suivi de 64 chiffres hexadécimaux en minuscules
job-image-name-password = le nom d’une image ne peut pas contenir de mot de passe ; mettez-le dans ~/.docker/config.json
job-image-name-sqsh = turno ne peut pas exécuter un fichier .sqsh ; indiquez l’image dont il a été importé, ou une archive OCI
job-image-name-sif = turno ne peut pas exécuter un fichier .sif ; appelez apptainer dans le job, ou indiquez l’image dont il est issu
job-bad-variable = impossible de définir la variable { $name } : un nom ne contient pas de =, et rien ne contient d’octet nul

## Running a job again

job-rerun-not-ended = le job { $id } n’est pas terminé ; attendez sa fin, ou remettez-le en file
    .portal = le job { $id } n’est pas terminé ; attendez sa fin, ou annulez-le d’abord
job-rerun-interactive = le job { $id } appartenait à un srun ou un salloc ; relancez cette commande
    .portal = le job { $id } appartenait à un srun ou un salloc ; le portail ne peut pas le relancer, soumettez donc sa commande dans un script
job-rerun-gone = { $text_what } du job { $id } n’est plus conservé ; soumettez de nouveau le fichier
job-rerun-environment = l’environnement du job { $id } a été supprimé à sa fin, le nouveau job n’a donc que les variables d’une connexion et celles que son script définit ; s’il lui en faut d’autres, soumettez-le avec sbatch
    .portal = l’environnement du job { $id } a été supprimé à sa fin, le nouveau job n’a donc que les variables d’une connexion et celles que son script définit ; s’il lui en faut d’autres, définissez-les dans le script avec « Modifier et resoumettre »
job-rerun-dependency = le nouveau job n’attend pas la dépendance { $dependency }
job-rerun-new-output = le nouveau job écrit dans { $new }, où %j est son numéro, pour ne pas écraser { $old }
job-rerun-inputs = de nouveaux fichiers d’entrée demandent un job qui a tourné dans un dossier envoyé ; retirez-les
job-rerun-no-array = le job { $id } n’est pas un tableau ; retirez "tasks"
    .portal = le job { $id } n’est pas un tableau ; utilisez « Relancer » pour le job entier
job-rerun-tasks-not-ended = certaines tâches du tableau { $id } ne sont pas terminées ; attendez leur fin, ou annulez-les
job-rerun-no-tasks = le tableau { $id } n’a pas de telles tâches, il n’y a donc rien à lancer
job-rerun-folder-deleted = le dossier du job { $id } a été supprimé, le nouveau job n’a donc aucun de ses fichiers d’entrée
job-rerun-one-task = seul { $id } est relancé, et pas le reste de son tableau

## Finding, changing and cancelling jobs

job-not-found = il n’y a pas de job { $id }
job-bad-id = { $value } n’est pas un numéro de job ; écrivez-le comme 12, ou 12_3 pour une tâche d’un tableau
job-bad-digest = une empreinte compte 64 chiffres hexadécimaux
job-not-a-script = le job { $id } n’est pas un script
job-has-ended = le job { $id } est terminé ; soumettez-le de nouveau pour le relancer
    .portal = le job { $id } est terminé ; utilisez « Relancer » pour le répéter
job-hold-running = le job { $id } est en cours ; `scontrol requeuehold` l’arrête et le retient
    .portal = le job { $id } est en cours ; seul un job en attente peut être retenu, utilisez donc « Annuler le job » pour l’arrêter
job-waiting-already = le job { $id } est déjà en attente
job-requeue-may-run-twice = { $nodes } ne répond pas, un job remis en file depuis ce nœud peut donc tourner deux fois jusqu’à son retour
job-requeue-cancelled = le job { $id } est annulé ; soumettez-le de nouveau
job-requeue-interactive = le job { $id } appartient à un srun ou un salloc, qui ne peut pas l’exécuter deux fois ; relancez-le
job-requeue-forbidden = le job { $id } a --no-requeue ; `scontrol update JobId={ $same_id } Requeue=1` lève cela
    .portal = le job { $id } a --no-requeue ; annulez-le, puis utilisez « Relancer »
job-requeue-lost-part = le job { $id } a perdu une partie sur l’un de ses nœuds et se termine ; soumettez-le de nouveau
job-requeue-limit = le job { $id } a atteint la limite de { $max } redémarrages ; soumettez-le de nouveau
job-suspend-not-running = le job { $id } n’est pas en cours, il ne peut donc pas être suspendu
job-not-suspended = le job { $id } n’est pas suspendu
job-resumed-shares-cpus = le job { $id } partage ses CPU avec des jobs qui ont démarré pendant sa suspension
job-cancel-empty-filter = le filtre est vide, ce qui viserait tous les jobs ; nommez des jobs ou un utilisateur
job-signal-range = le signal doit être entre 1 et 64
job-step-needs-signal = "step" demande un "signal" ; on arrête une étape en la supprimant
    .portal = on ne peut pas annuler une seule étape ici ; annulez le job entier
job-signal-not-sent = le worker de { $node } n’est pas connecté, ses jobs n’ont donc reçu aucun signal ; réessayez plus tard
job-change-empty = indiquez quelque chose à changer
job-change-running = le job { $id } est en cours, seuls son nom, son commentaire, sa limite de temps, ses courriels et sa remise en file peuvent donc changer
job-change-time-passed = le job { $id } tourne déjà depuis { $time } ; donnez une limite plus longue, ou annulez-le
job-change-srun-requeue = un job qui appartient à un srun ne peut pas tourner deux fois
job-needs-name = un job a besoin d’un nom
job-no-throttle = le job { $id } n’est pas un tableau, il n’a donc pas de limite de tâches simultanées

## Usage reports and disk space

job-usage-bad-key = impossible de totaliser par { $key } ; choisissez parmi { $keys }
job-usage-period = la période doit finir après son début
file-disk-no-policy = les règles ne mesurent pas l’espace disque
file-disk-no-user = il n’y a pas de tel utilisateur avec un compte Unix
file-disk-busy = l’espace disque de { $name } est en cours de mesure ; attendez la fin
file-disk-no-node = aucun nœud n’est connecté pour le mesurer ; réessayez plus tard
file-disk-failed = { $node } ne peut pas le mesurer : { $text }
file-disk-no-answer = il n’a pas répondu
file-disk-cannot-look = impossible d’examiner { $path }

## Options

option-no-value = --{ $name } ne prend pas de valeur
option-needs-value = --{ $name } demande une valeur : --{ $usage }
option-ambiguous = --{ $name } est ambiguë ; écrivez l’une de celles-ci : --{ $names }
option-misspelt = option inconnue --{ $name } ; vouliez-vous dire --{ $known } ?
option-unknown = option inconnue -{ $name } ; --help liste les options
    .portal = option inconnue -{ $name } ; corrigez-la, ou retirez-la
option-not-here = --{ $name } ne peut pas servir ici
option-command-line-only = --{ $name } se met sur la ligne de commande
    .portal = --{ $name } ne fonctionne que sur la ligne de commande ; retirez-la
option-node-file = seul sbatch peut lire des nœuds dans un fichier ; nommez-les dans --nodelist ou --exclude
option-exclusive-scope = --exclusive={ $scope } prend des nœuds entiers dans turno, comme --exclusive
option-mail-event = --mail-type : { $word } n’est pas un événement, et est ignoré
option-propagate = --propagate={ $name } est sans effet dans turno ; réglez cette limite avec ulimit dans le job
option-two-memories = --{ $other } et --{ $name } fixent toutes deux la mémoire ; n’en gardez qu’une
option-variable = la variable { $name }
option-variable-ignored = la variable { $name } est sans effet dans turno

## Options that are ignored or not supported

option-ignored = --{ $name } est sans effet dans turno
option-unsupported = turno ne prend pas en charge --{ $name }
option-heterogeneous = turno ne prend pas en charge les jobs hétérogènes ; { $text_advice }
option-note-heterogeneous = demandez toutes les ressources dans un seul job, et répartissez-les avec plusieurs commandes srun
option-note-container = indiquez une image avec --container-image
option-note-remap-root = le job tourne sous votre compte, et non en tant que root
option-note-readonly = les modifications de l’image disparaissent avec le job
option-note-entrypoint = indiquez le point d’entrée comme programme à lancer
option-note-container-name = donnez --container-image à sbatch ou salloc, et toutes les étapes partageront un conteneur
option-note-container-save = construisez l’image avec Docker, Podman ou Buildah
option-note-cpu-bind = donnez-la à srun dans le job
option-note-burst-buffer = demandez de l’espace local avec --tmp, et copiez les données dans $TMPDIR
option-note-no-kill = un job qui perd un nœud est arrêté
option-note-contiguous = nommez des nœuds voisins avec --nodelist
option-note-priority = --nice et --qos changent la priorité d’un job
option-note-gid = lancez le programme avec `sg GROUPE -c COMMANDE` dans le job
option-note-gpus-per-socket = donnez le total par nœud avec --gpus-per-node
option-note-reboot = demandez d’abord à un administrateur de redémarrer les nœuds
option-note-uid = soumettez le job en tant que cet utilisateur, avec `sudo -u UTILISATEUR`
    .portal = c’est à cet utilisateur de soumettre le job
option-note-batch = le script tourne sur le premier nœud du job, qu’on ne peut pas choisir à part
option-note-export-file = exportez d’abord ces variables dans votre shell
    .portal = exportez ces variables dans le script

## Values of options

option-count = écrivez un nombre entier de 1 à { $max }
option-node-count = écrivez un nombre de nœuds comme 2, ou une plage comme 2-4
option-size = écrivez une taille comme 500M ou 4G ; un nombre seul compte des mégaoctets
option-gpus = écrivez un nombre de GPU comme 2, ou un modèle et un nombre comme l40s:2
option-signal = écrivez le nom ou le numéro d’un signal, comme USR1 ou 10
option-warning = écrivez un signal et les secondes avant la limite, comme USR1@300, ou B:USR1@300 pour le script
option-integer = écrivez un nombre entier, comme 100
option-from-zero = écrivez un nombre à partir de 0
option-seconds = écrivez un nombre de secondes, comme 60
option-yes-no = écrivez yes ou no
option-mpi = écrivez pmix, pmi2 ou none, ou retirez l’option pour avoir les deux premiers
option-x11 = écrivez all, first ou last
option-state = { $word } n’est pas un état de job ; choisissez parmi all, { $states }
option-mail-types = choisissez parmi NONE, ALL, { $events }
option-mount = écrivez SOURCE, SOURCE:CIBLE ou SOURCE:CIBLE:ro, comme /srv/data:/data:ro
option-mount-flag = turno ne prend pas en charge l’option de montage { $name } ; écrivez ro ou rw
option-exclusive = écrivez --exclusive sans valeur
option-open-mode = écrivez append ou truncate
option-cpu-shape = écrivez les sockets, cœurs et threads comme 2:8:1 ou 2:*
option-hint = écrivez nomultithread, multithread, compute_bound ou memory_bound
option-time-too-long = une limite de temps est de dix ans au plus ; écrivez UNLIMITED pour n’en avoir aucune
option-time = écrivez une durée comme 30 (minutes), 01:30:00, 2-00:00:00, 90s ou 12h
option-moment = écrivez un moment comme now+2hours, 18:00, tomorrow ou 2030-01-31T08:00
option-past-moment = écrivez un moment comme now-2days, 08:00, yesterday ou 2030-01-31T08:00
option-node-file-empty = il ne nomme aucun nœud ; écrivez-en un par ligne
option-hostlist = écrivez des noms de nœuds comme compute-[1-3,7],gpu-1
option-hostlist-size = une liste nomme au plus { $max } nœuds, de { $bytes } octets au plus chacun
option-export = --export : écrivez ALL, NONE, ou des noms comme ALL,A,B=1
option-gres = écrivez des ressources comme gpu:2, gpu:l40s:2 ou nvme:10
option-licenses = écrivez des licences comme matlab:2,ansys
option-distribution = écrivez block, cyclic, arbitrary ou plane=N, ou deux niveaux comme block:cyclic
option-cpu-bind = écrivez none, threads, cores, sockets, ldoms, rank, map_cpu:0,2 ou mask_cpu:0x3,0xc, éventuellement après verbose,
option-gpu-bind = écrivez none, closest, single:1, per_task:2, map_gpu:1,0 ou mask_gpu:0x3,0xc
option-binding-size = une affectation a au plus { $bytes } octets et { $max } entrées
option-constraint-size = une contrainte fait au plus { $bytes } octets
option-constraint = écrivez des caractéristiques reliées par & ou |, comme intel&avx512 ; les quantités (*) ne sont pas prises en charge

## Arrays and dependencies

option-array = écrivez des indices comme 0-9, 1,4,7 ou 1-99:2
option-array-index = le plus grand indice permis est { $max }
option-array-size = un tableau a au plus { $max } tâches
option-array-throttle = après % vient le nombre de tâches qui peuvent tourner à la fois
option-dependency-separators = utilisez « , » si toutes les conditions doivent être remplies ou « ? » si une seule suffit, mais pas les deux
option-dependency-keyword = écrivez afterok:ID, afterany:ID, afternotok:ID, after:ID, aftercorr:ID ou singleton
option-dependency-no-job = { $keyword } demande le numéro d’un job, comme { $example }:12
option-dependency-tasks = nommez une seule tâche d’un tableau, ou toutes par son numéro
option-dependency-delay = après + vient un nombre de minutes
option-dependency-misplaced-delay = un délai ne va qu’avec after et un job entier, comme after:12+30
option-dependency-too-many = un job dépend d’au plus { $max } autres ; faites-en un tableau
option-dependency-too-many-paired = aftercorr accepte au plus { $max } tableaux
job-dependency-unknown = il n’y a pas de job { $id } dont dépendre
job-dependency-pruned = le job { $id } est terminé depuis si longtemps qu’il a été purgé ; retirez la dépendance
job-dependency-no-task = le job { $id } n’a pas de tâche { $index } dont dépendre
job-dependency-cycle = le job { $id } s’attendrait lui-même ; changez la dépendance

## Options for GPUs that do not agree

option-gpu-models = un job ne peut nommer qu’un modèle de GPU
option-gpu-contradiction = { $text } contredit { $text_other } ; accordez-les
option-gpu-multiple = les GPU de { $text_larger } doivent être un multiple de ceux de { $text_smaller }
option-gpu-implies-nodes = { $text_first } avec { $text_second } demande { $text_nodes }, ce qui
option-gpu-implies-tasks = { $text_first } avec { $text_second } donne { $text_tasks }, ce qui
option-gpu-implies-node-tasks = { $text_first } avec { $text_second } donne { $text_tasks } sur chaque nœud, ce qui
option-gpu-per-node = --gres ou --gpus-per-node
option-nodes-or-tasks = --nodes ou --ntasks
option-task-counts = --ntasks ou --ntasks-per-node
option-tasks-per-gpu-alone = --ntasks-per-gpu demande --gpus, --gres ou --ntasks
    .portal = --ntasks-per-gpu demande un nombre dans « GPU », ou --ntasks
option-tasks-per-gpu-multiple = le nombre de tâches doit être un multiple de --ntasks-per-gpu
option-tasks-per-gpu-contradiction = --ntasks-per-gpu et --gpus-per-task se contredisent ; n’en gardez qu’une
option-tasks-per-gpu-count =
    { $count ->
        [one] --ntasks-per-gpu={ $each } et les GPU donnent { $count } tâche, mais un autre nombre de tâches est indiqué ; accordez-les
       *[other] --ntasks-per-gpu={ $each } et les GPU donnent { $count } tâches, mais un autre nombre de tâches est indiqué ; accordez-les
    }

## Scripts and their directives

option-script-empty = { $name } est vide
option-script-binary = { $name } est un programme, pas un script ; lancez-le avec --wrap ou srun
    .portal = { $name } est un programme, pas un script ; ajoutez-le dans « Fichiers d’entrée », et saisissez un script qui le lance
option-script-no-interpreter = { $name } n’est pas un script de job : sa première ligne doit nommer un interpréteur, comme #!/bin/bash
option-script-zero-byte = elle contient un octet nul, le fichier est donc abîmé ou n’est pas du texte ; ressaisissez la ligne
option-directive-ignored = cette directive est ignorée : { $text }
option-directive-late = elle vient après la première commande, qui est à la ligne { $line } ; remontez-la
option-directive-spelling = elle doit s’écrire { $directive }
option-directive-indented = elle est indentée ; mettez-la en début de ligne
option-directives-too-many = un script a au plus { $max } directives de { $size } chacune
option-not-an-option = { $word } n’est pas une option ; mettez entre guillemets une valeur qui contient des espaces, et commencez un commentaire par #
option-open-quote = un guillemet n’est pas fermé

## Scripts in the sandbox

job-sandbox-line = { $file }, ligne { $count } : { $text } ; ici, un script ne peut contenir que { $text_syntax }
job-sandbox-syntax = des lignes de compilation, des programmes WebAssembly et les commandes shell que le manuel liste sous « Sandbox scripts »
job-sandbox-not-wasm = { $name } n’est pas un module WebAssembly ; compilez-le pour WASI
job-sandbox-interpreter = l’interpréteur doit être #!/bin/bash ou #!/bin/sh
job-sandbox-needs-shell = { $text_syntax } demande un shell
job-sandbox-here-document = un here-document
job-sandbox-descriptor = >& avec autre chose que 1 ou 2
job-sandbox-no-file = une redirection n’a pas de fichier
job-sandbox-native = { $name } est du code natif
job-sandbox-local = --local sortirait du bac à sable
job-sandbox-empty-launch = le lancement ne nomme aucun module
job-sandbox-function = une fonction
job-sandbox-unexpected = il y a une erreur de syntaxe à { $text }
job-sandbox-line-end = la fin de la ligne
job-sandbox-early-end = le script se termine trop tôt
job-sandbox-missing = il manque le { $name } correspondant
job-sandbox-too-deep = le script imbrique plus de { $count } niveaux
job-sandbox-too-long = le script contient plus de { $count } commandes et mots
job-sandbox-argument = { $name } n’accepte pas { $value } dans le bac à sable
job-sandbox-no-value = { $name } demande une valeur

## Jobs that the cluster cannot take

job-queue-full = { $text_whose } le maximum de { $limit } jobs non terminés ; { $text_advice }
job-queue-full-yours = vous avez déjà
job-queue-full-all = la file contient déjà
job-queue-full-advice = attendez que certains se terminent, ou utilisez un tableau, qui compte pour un
job-fit-also = { $text }. De plus, { $text_more }
job-fit-other-partition = { $text }, ou utilisez --partition={ $name }
    .portal = { $text }, ou choisissez la partition { $name }
job-no-such-partition = il n’y a pas de partition { $name } ; { $text_advice }
job-partition-guess = vouliez-vous dire { $name } ? Choisissez parmi { $names }
job-no-such-node = il n’y a pas de nœud { $name } ; choisissez parmi { $names }
job-node-both = { $name } est à la fois dans --nodelist et dans --exclude ; retirez-le de l’une des deux
job-license-too-many = le cluster a { $total } de la licence { $name }, et le job en demande { $wanted }
job-license-none = le cluster ne compte aucune licence ; demandez à un administrateur d’ajouter { $name } sous [licenses]
job-license-unknown = il n’y a pas de licence { $name } ; le cluster a { $names }
job-fit-time = la limite de temps de { $partition } est { $max } et le job demande { $text_asked } ; demandez --time={ $limit } ou moins
    .portal = la limite de temps de { $partition } est { $max } et le job demande { $text_asked } ; mettez { $limit } ou moins dans « Limite de temps »
job-fit-no-limit = un temps illimité
job-fit-pilots-not-root = le worker qui soumet les pilotes de { $partition } n’est pas root, ils ne servent donc qu’à son propre utilisateur ; demandez à un administrateur
job-fit-reservation-empty = la réservation { $name } n’a aucun nœud dans { $partition } ; retirez --reservation
job-fit-pilot-nodes = les nœuds de { $partition } vont et viennent ; retirez --nodelist
job-scope-reservation = la réservation { $name } dans { $partition }
job-scope-pilot = un pilote de { $partition }
job-fit-node-outside = { $name } n’est pas dans { $text_scope } ; choisissez parmi { $names }
job-fit-not-root = dans { $text_scope }, les workers ne sont pas root, ils n’exécutent donc que les jobs de leur propre utilisateur ; demandez à un administrateur
job-fit-features = aucun nœud dans { $text_scope } n’a les caractéristiques { $features } ; { $text_advice }
job-fit-no-features = aucun nœud n’y a de caractéristiques, demandez donc à un administrateur quels nœuds conviennent au job
job-fit-all-excluded = --nodelist et --exclude ne laissent aucun nœud dans { $text_scope } ; changez-les
job-fit-layout = aucun nœud dans { $text_scope } n’a les sockets, cœurs et threads que le job demande ; `sinfo -o '%N %z'` montre ce qu’ils ont
    .portal = aucun nœud dans { $text_scope } n’a les sockets, cœurs et threads que le job demande ; demandez-en moins, ou retirez ces options
job-fit-tasks-per-node = pour { $text_tasks } avec ce --ntasks-per-node, il faut { $needed } nœuds, mais le job permet { $text_allowed } ; augmentez --nodes
job-fit-nodes = { $text_scope } a { $text_have } pouvant participer et il en faut { $needed } au job ; demandez { $text_most } ou moins
job-fit-gres-none = aucun nœud dans { $text_scope } n’a { $asked } ; demandez à un administrateur de l’ajouter à `gres` dans [[node]]
job-fit-gres = aucun nœud dans { $text_scope } n’a { $asked } ; le maximum est { $most }
job-fit-cores = le job prend des cœurs entiers, à cause de --hint, --threads-per-core ou --ntasks-per-core, et il lui en faut plus par nœud qu’il n’y en a dans { $text_scope }, où le maximum est { $text_cores } ; demandez-en moins sur chaque nœud
job-fit-sockets = pour { $text_tasks } avec ce --ntasks-per-socket, il faut { $needed } sockets, et aucun nœud dans { $text_scope } n’en a plus de { $sockets } ; demandez plus de nœuds
job-fit-cpus = aucun nœud dans { $text_scope } n’a { $cpus } CPU ; demandez-en { $max } ou moins sur chaque nœud
job-fit-scratch = aucun nœud dans { $text_scope } n’a { $asked } d’espace temporaire ; demandez moins que --tmp={ $max }
job-fit-memory = aucun nœud dans { $text_scope } n’a { $asked } de mémoire ; { $text_advice }
job-fit-memory-per-cpu = aucun nœud dans { $text_scope } n’a { $asked } de mémoire ({ $cpus } CPU avec { $each } chacun) ; { $text_advice }
job-fit-memory-advice = demandez --mem={ $max } ou moins
    .portal = mettez { $max } ou moins dans « Mémoire »
job-fit-no-gpus = { $text_scope } n’a pas de GPU ; cherchez-en avec `sinfo --gpus`
    .portal = { $text_scope } n’a pas de GPU ; cherchez dans la vue d’ensemble les nœuds qui en ont
job-fit-gpu-fraction = { $model } n’est pas un nombre entier de GPU ; pour une partie d’un GPU, indiquez --gpu-memory
job-fit-gpu-model = { $text_scope } n’a aucun GPU du modèle { $model } ; demandez --gres={ $gres }
    .portal = { $text_scope } n’a aucun GPU du modèle { $model } ; dans « GPU », écrivez seulement un nombre, ou un modèle que liste la vue d’ensemble
job-fit-no-shards = le job ne peut utiliser aucun nœud de { $text_scope } qui partage ses GPU ; demandez un GPU entier avec --gpus=1, ou demandez à un administrateur de définir gpu_shards dans [[node]]
    .portal = le job ne peut utiliser aucun nœud de { $text_scope } qui partage ses GPU ; mettez « GPU » à 1
job-fit-shard-model = { $text_scope } n’a aucun GPU partagé du modèle { $model } ; demandez --gres={ $gres }
job-fit-shard-count = les fractions d’un job sont sur un seul GPU de chaque nœud, et aucun GPU de { $text_scope } n’en a plus de { $max } ; demandez-en moins, ou des GPU entiers avec --gpus
job-fit-share-memory = aucun GPU partagé de { $text_scope } n’a { $asked } de mémoire ; demandez --gpu-memory={ $max } ou moins, ou des GPU entiers avec --gpus
    .portal = aucun GPU partagé de { $text_scope } n’a { $asked } de mémoire ; mettez « Mémoire GPU » à { $max } ou moins, ou demandez des GPU entiers
job-fit-gpu-memory = aucun GPU de { $text_scope } n’a { $asked } de mémoire ; demandez --gpu-memory={ $max } ou moins
    .portal = aucun GPU de { $text_scope } n’a { $asked } de mémoire ; mettez « Mémoire GPU » à { $max } ou moins
job-shards-and-gpus = un job reçoit soit des GPU entiers, soit des fractions d’un GPU ; ne demandez que l’un des deux
job-whole-gpu = aucun GPU n’est partagé ici, donc --gpu-memory donne au job un GPU entier
job-over-gpu-share = il a utilisé { $used }M de mémoire GPU, et sa part du GPU est de { $share }M ; demandez-en plus avec --gpu-memory
    .portal = il a utilisé { $used }M de mémoire GPU, et sa part du GPU est de { $share }M ; augmentez « Mémoire GPU »
job-fit-node-gpus = aucun nœud dans { $text_scope } n’a { $text_gpus } ; demandez-en { $max } ou moins sur chaque nœud
job-fit-gpu-each-node = chaque nœud a besoin d’un des GPU du job ; demandez --gpus={ $min } ou moins de nœuds
    .portal = chaque nœud a besoin d’un des GPU du job ; mettez { $min } dans « GPU », ou demandez moins de nœuds
job-fit-total-gpus = { $text_scope } ne peut pas donner { $text_gpus } à ce job ; demandez --gpus={ $max } ou moins
    .portal = { $text_scope } ne peut pas donner { $text_gpus } à ce job ; mettez { $max } ou moins dans « GPU »
job-fit-total-tasks = { $text_scope } ne peut pas contenir { $text_tasks } de cette taille ; demandez --ntasks={ $max } ou moins
job-fit-nothing = aucun ensemble de nœuds dans { $text_scope } n’a tout ce que le job demande ; comparez avec `sinfo -Nl`
    .portal = aucun ensemble de nœuds dans { $text_scope } n’a tout ce que le job demande ; comparez avec les nœuds de la vue d’ensemble

## Why a job was stopped or went back to the queue

job-preempted-by = le job { $id } avait besoin de sa place
job-requeued-by = { $user } l’a remis en file
job-missed-deadline = il n’a pas pu démarrer à temps pour finir avant sa --deadline
job-dependency-unmet = sa dépendance ne pouvait plus être satisfaite
job-result-lost = son résultat a été perdu à la restauration de la base de données ; voyez dans sa sortie comment il a fini
node-let-go = le nœud a lâché le job
node-lost-track = un nœud a perdu la trace du job pendant son arrêt, il n’est donc pas relancé
node-set-down = { $user } a déclaré le nœud { $node } en panne : { $reason }
node-removed = le nœud { $node } a été retiré de la configuration
node-revoked = { $user } a révoqué le nœud { $node }
node-silent = le nœud { $node } n’a pas répondu pendant { $text_time }
node-out-of-contact = le nœud { $node } était injoignable
node-restarted = le nœud { $node } a redémarré pendant que le job tournait
node-records-lost = le nœud { $node } a perdu ses données de suivi pendant que le job tournait
node-stopping-stale-runs = des exécutions de jobs abandonnés sont en cours d’arrêt
node-worker-died = le worker est mort pendant qu’il démarrait le job
node-supervisor-killed = le processus qui supervisait le job sur son nœud a été tué
node-supervisor-silent = le processus superviseur du job { $id } ne répond pas
node-unkillable = le job { $id } a des processus que KILL n’arrête pas ; voyez `dmesg`
    .portal = le job { $id } a des processus que KILL n’arrête pas ; un administrateur doit examiner le nœud
job-memory-kill = { $text_process } a été tué pour avoir dépassé la limite de mémoire de { $limit }
job-process = un processus
job-process-of-step = { $text_process } de l’étape { $count }
job-more-memory = demandez-en plus avec --mem
    .portal = utilisez « Modifier et resoumettre », et augmentez « Mémoire »
job-process-limit = il a atteint sa limite de { $limit } processus et threads ; lancez-en moins, ou demandez plus de CPU
job-filled-disk = ses fichiers occupaient { $size } du disque du nœud, où il ne restait que { $free } de libre
job-output-unread = sa dernière sortie est perdue, car personne ne l’a lue à temps
job-directory-hung = son répertoire de travail, ou celui de son entrée ou de sa sortie, n’a pas répondu
node-directory-hung = un répertoire qu’utilisent les jobs de { $user } ne répond pas

## Pilots

node-pilot-killed = le pilote { $id } a été arrêté dans Slurm, où il était le job { $job }
node-pilot-gone = le pilote { $id } a disparu, car { $text }
node-pilot-left = le pilote { $id } était parti quand la base de données a été restaurée
node-pilot-no-backend = sa partition n’obtient plus ses nœuds de Slurm
node-pilot-silent = son nœud { $node } n’a pas répondu pendant { $text_time }
node-pilot-no-worker = le worker de { $node } n’a pas répondu ; il doit être connecté, et aussi récent que le head
node-pilot-bad-answer = la réponse du worker n’a pas de sens
node-slurm-not-found = les sbatch, squeue et scancel de Slurm ne sont pas { $text_place } ; réglez `commands` sous [partition.slurm]
node-slurm-on-path = dans le PATH du worker
node-slurm-in-folder = dans /{ $path }
node-slurm-failed = { $name } a échoué ({ $text_status })
node-slurm-silent =
    { $count ->
        [one] Slurm n’a pas répondu en { $count } seconde
       *[other] Slurm n’a pas répondu en { $count } secondes
    }
node-slurm-too-much = une des commandes de Slurm affiche trop de texte
node-slurm-no-job = sbatch ne nomme aucun job : { $output }
node-slurm-helper = l’auxiliaire des commandes de Slurm a échoué : { $text }

## Why a job could not start

job-cannot-run = impossible de lancer { $program }
job-cannot-enter-folder = impossible d’entrer dans le dossier de travail { $path }
job-cannot-write-output = impossible d’écrire le fichier de sortie { $path }
job-cannot-read-input = impossible de lire le fichier d’entrée { $path }
job-isolation-needs-root = --private-tmp et --no-network demandent un worker qui soit root
job-task-prolog-run = impossible de lancer le --task-prolog
job-task-prolog-failed = le --task-prolog a échoué avec { $text_status }
job-task-prolog-output = le --task-prolog a affiché plus de { $max } octets
job-launcher-ranks = un lanceur a besoin de rangs
job-x11-display = impossible d’ouvrir un affichage X11
job-cpu-bind-outside = --cpu-bind ne donne à la tâche { $task } de ce nœud aucun des CPU de son étape, qui sont { $cpus } ; ne listez que ceux-là, ou utilisez threads ou cores
job-pmix-disabled = le programme utilise Open MPI, qui a besoin de PMIx ; retirez --mpi
job-pmix-unavailable = Open MPI a besoin de PMIx, et sur { $node } : { $text } ; utilisez mpirun, ou demandez à un administrateur d’installer libpmix
node-pmix-directory = impossible de créer un répertoire pour PMIx
node-pmix-start = impossible de démarrer le serveur PMIx
node-pmix-crashed = le serveur PMIx a planté
node-pmix-load = libpmix ne peut pas être chargée
node-cannot-start-job = le nœud ne peut pas démarrer le job : { $text }
node-cannot-start-process = le nœud ne peut pas démarrer un processus { $role } : { $text }
node-spool-unwritable = le nœud ne peut pas écrire dans son spool : { $text }
node-spool-write = impossible d’écrire dans le spool
node-supervisor-start = impossible de démarrer un superviseur
node-fork = impossible de créer un processus
node-helper-failed = un auxiliaire du worker a échoué : { $text }
node-prolog = le prolog du job { $count } { $text }
node-epilog = l’epilog du job { $count } { $text }
node-health-check = le contrôle de santé { $text }
node-health-pending = son premier contrôle de santé n’est pas terminé
node-script-unrunnable = { $path } ne peut pas être lancé
node-script-exited = s’est terminé avec le code { $code }
node-script-killed = a été tué par { $text_status }
node-script-slow = a pris plus de { $text_time }
node-account-lookup = le compte { $name } ne peut pas être consulté ({ $text })
node-no-answer = il n’y a pas de réponse
node-account-failed = impossible de consulter le compte { $name }
node-account-timeout = la recherche du compte reste sans réponse
node-no-account = ce nœud n’a pas de compte { $name } avec l’uid { $uid }
node-account-groups = impossible de lister les groupes du compte
node-not-root = le worker de ce nœud n’est pas root, il n’exécute donc que les jobs de son propre utilisateur
node-keyring = impossible de créer un trousseau de clés
node-become = impossible de passer à l’utilisateur { $name }
node-parent-gone = le processus parent a disparu
node-disk-full = le disque de { $path } est plein ; libérez de la place
node-scratch-unmeasured = l’espace temporaire n’a pas été mesuré
node-scratch-root = impossible d’utiliser { $path } comme espace temporaire
node-folder-not-owned = il appartient à un autre utilisateur, ou n’est pas un dossier ; supprimez-le
node-scratch-directory = impossible de créer le répertoire temporaire { $path }
node-scratch-space = impossible de créer l’espace temporaire du job
node-scratch-allocate = impossible de réserver { $size } : { $text }
node-scratch-loop = impossible d’attacher un périphérique loop
node-scratch-mkfs = mkfs.ext4 a échoué : { $output }
node-scratch-mount = impossible de le monter
node-private-tmp = impossible de créer le /tmp du job
node-private-shm = impossible de créer le /dev/shm du job
node-namespace = impossible de créer un espace de noms { $name }
node-namespace-enter = impossible d’entrer dans les espaces de noms du job
node-isolate-mounts = impossible d’isoler les montages du job
node-loopback = impossible d’activer l’interface loopback du job
node-cgroup-create = impossible de créer le cgroup { $path }
node-cgroup-write = impossible d’écrire { $value } dans { $path }
node-cgroup-devices = impossible d’attacher un programme BPF pour interdire des périphériques

## WebAssembly modules

job-compiler-start = impossible de démarrer le compilateur
job-module-invalid = le module n’est pas du WebAssembly valide pour turno : { $error }
job-compile-slow = le module a mis plus de { $text_time } à compiler ; réduisez-le
job-compile-memory = le module a demandé plus de { $size } de mémoire pour compiler ; réduisez-le
job-compiler-failed = le compilateur du module a échoué ({ $text_status }) : { $error }
node-module-cache-write = impossible d’écrire dans le cache de modules du nœud
node-module-cache-gone = le module compilé a disparu du cache du nœud ; soumettez de nouveau le job
job-module-no-start = le module n’a pas de fonction _start ; compilez-le comme commande WASI, avec un main
job-component-not-command = le composant n’est pas un wasi:cli/command
job-module-import = le module a besoin de quelque chose que le WASI de turno ne fournit pas
job-guest-folder = un module ne peut pas avoir { $path } comme dossier de travail
job-guest-mount = impossible de monter le dossier { $path }
job-guest-kernel-stream = l’entrée et la sortie d’un module ne peuvent pas être dans /proc ni /sys
job-guest-folder-stream = l’entrée d’un module ne peut pas être un dossier ; indiquez un fichier
job-guest-open-folder = impossible d’ouvrir le dossier { $path }
job-guest-folder-replaced = il a été remplacé pendant le démarrage du job ; soumettez le job à nouveau
node-guest-no-sandbox = le nœud ne peut pas créer le bac à sable du processus du module : { $error }
node-compiler-no-sandbox = le nœud ne peut pas créer le bac à sable du processus du compilateur : { $error }
job-guest-kernel-folder = il mène à { $path }, que les modules ne peuvent pas voir ; choisissez un de vos dossiers
node-list-mounts = impossible de lister les montages
job-guest-hidden = les entrées cachées d’un répertoire personnel sont fermées au bac à sable ; utilisez un fichier situé ailleurs
job-guest-linked-from-hidden = une entrée cachée de votre répertoire personnel pointe vers cet endroit, il est donc fermé au bac à sable ; choisissez-en un autre
job-guest-state-folder = le dossier d’état de turno est fermé au bac à sable ; utilisez un de vos dossiers
job-guest-link-out = un lien mène hors du dossier du job, et un job isolé a pu le créer ; indiquez le chemin réel
job-guest-trapped = le module a été arrêté par une erreur : { $text }
job-guest-memory = le module a manqué de mémoire : il a { $limit } et voulait { $wanted }
job-guest-output = le module a affiché plus que la limite de { $limit } ; écrivez les gros résultats dans un fichier
job-guest-files = les fichiers du module ont dépassé la limite de { $limit } ; écrivez moins, ou demandez à un administrateur d’augmenter max_files
job-guest-open-files = le module a plus de { $max } fichiers ouverts ; fermez ceux dont il n’a plus besoin
job-guest-stripped = (le module n’a pas de symboles ; compilez-le avec -g pour avoir les noms et les lignes)
job-runner-crashed = l’exécuteur a planté
job-launcher-gone = le lanceur a disparu : { $text }
node-mpi-load = la bibliothèque MPI de ce nœud ne peut pas être chargée ({ $error }) ; { $text_advice }
node-mpi-abi = la bibliothèque MPI de ce nœud n’a pas l’ABI de MPICH ; { $text_advice }
node-mpi-start = la bibliothèque MPI de ce nœud ne démarre pas
node-mpi-advice = demandez à un administrateur d’installer MPICH (Debian : libmpich12), ou de régler mpi_library sous [worker]

## Faults of GPUs

node-gpu-out = le GPU { $count } est hors service : { $text }
node-gpu-xid = Xid { $count }, { $text }
node-gpu-ecc = une erreur de mémoire que l’ECC n’a pas pu corriger
node-gpu-ecc-count = l’ECC n’a pas pu corriger { $errors } de ses erreurs de mémoire
node-gpu-double-bit = une erreur ECC sur deux bits
node-gpu-retire = de la mémoire défectueuse n’a pas pu être retirée
node-gpu-nvlink = une erreur NVLink
node-gpu-bus = il s’est déconnecté du bus
node-gpu-firmware = son micrologiciel a échoué
node-gpu-reset = il doit être réinitialisé
node-gpu-missing = le nœud n’a pas ce GPU
node-gpu-vanished = il a disparu, et NVML ne le trouve plus
node-gpu-unreadable = NVML ne peut pas le décrire : { $error }
node-gpu-mig = il est en mode MIG, que turno ne prend pas en charge ; désactivez ce mode avec `nvidia-smi -mig 0`
    .portal = il est en mode MIG, que turno ne prend pas en charge ; un administrateur doit désactiver ce mode sur le nœud
node-gpu-not-found = il est configuré, mais NVML trouve { $found } ; changez `gpus` ou retirez-le
node-gpu-stray = { $text_process } l’utilise hors d’un job
node-gpu-process = le processus { $count }
node-gpu-user-process = le processus { $pid } ({ $name }) de { $user }
node-nvml-pending = NVML n’a pas encore répondu
node-nvml-missing = NVML ne peut pas être chargé ({ $error }) ; installez le pilote de NVIDIA
node-nvml-no-driver = le module noyau de NVIDIA n’est pas chargé ; lancez `modprobe nvidia`, ou recompilez-le pour ce noyau
    .portal = le module noyau de NVIDIA n’est pas chargé ; un administrateur doit le charger, ou le recompiler pour ce noyau
node-nvml-mismatch = NVML et le module noyau chargé n’ont pas la même version, comme après une mise à jour du pilote ; redémarrez la machine
node-nvml-broken = NVML { $text } ; voyez ce que disent `nvidia-smi` et `dmesg`
    .portal = NVML { $text } ; un administrateur doit examiner le nœud
node-nvml-fails = échoue : { $error }
node-nvml-unasked = ne peut pas être interrogé : { $text }
node-nvml-silent = ne répond pas
node-nvml-crashed = a planté

## A job's output

file-output-readers = vous lisez déjà { $max } sorties ; fermez-en
file-output-too-many = vous lisez trop de sorties ; fermez-en
file-output-start-failed = le job { $id } n’a pas pu démarrer : { $text }
file-output-none = le job { $id } n’a pas de sortie : il { $text }
file-output-cancelled = a été annulé avant de démarrer
file-output-not-started = n’a pas démarré ; suivez-le pour attendre
    .portal = n’a pas démarré ; sa page montrera la sortie dès qu’il tournera
file-output-srun = le job { $id } n’a pas de fichier de sortie : sa sortie va à srun
file-output-imported = le job { $id } a tourné dans Slurm, qui n’a pas enregistré le nom de son fichier de sortie
file-output-unreadable = impossible de lire la sortie du job, { $path }
file-output-device = la sortie du job va dans { $path }, qui ne garde rien
file-output-changed = { $path } a changé depuis la fin du job, donc seul son propriétaire peut le lire
file-reader-start = impossible de démarrer un lecteur : { $text }
node-lost = le nœud est perdu
node-read-failed = le nœud n’a pas pu poursuivre la lecture
node-stopped-answering = le worker de { $node } a cessé de répondre
node-stopped-answering-retry = le worker de { $node } a cessé de répondre ; réessayez
node-not-connected = le worker de { $node } n’est pas connecté ; réessayez à son retour

## Uploads and downloads

file-transfers = vous avez { $max } transferts ouverts ; laissez-en finir
file-job-not-started = le job { $id } n’a pas de fichiers : il n’a pas démarré
file-no-such-node = aucun nœud { $name } ne prend vos jobs ; `turno nodes` liste les nœuds
    .portal = aucun nœud { $name } ne prend vos jobs ; la vue d’ensemble liste les nœuds
file-no-node = aucun nœud n’est connecté pour garder des fichiers ; réessayez plus tard
file-folder-in-use = le job { $id } travaille dans ce dossier ; laissez-le finir, ou annulez-le
file-upload-busy = un autre de vos envois est en cours ; laissez-le finir
file-no-such-upload = vous n’avez pas d’envoi { $id } ; `turno uploads` les liste
    .portal = vous n’avez pas d’envoi { $id } ; « Usage et limites » les liste
file-too-many-uploads = un utilisateur a au plus { $max } envois ; supprimez-en avec `turno uploads`
    .portal = un utilisateur a au plus { $max } envois ; supprimez-en dans « Usage et limites »
file-upload-too-large = un envoi contient au plus { $size } et { $max } fichiers ; divisez-le, ou regroupez les petits fichiers
file-no-room = il n’y a pas de place pour { $text_files } ({ $text_size })
file-no-upload-place = { $text } ; demandez à un administrateur un emplacement pour les envois
file-upload-incomplete = l’envoi n’est pas arrivé en entier : { $text }
file-stalled = il s’est bloqué
file-connection-broke = la connexion a été coupée
file-head-stopping = le head s’arrête ; réessayez
file-helper-start = impossible de démarrer l’auxiliaire de fichiers : { $text } ; prévenez un administrateur
file-query = la requête n’accepte que path=
file-query-one = nommez un seul fichier, comme dans ?path=data/input.txt
    .portal = choisissez un fichier sur la page du job
file-cannot = impossible de { $text_action } : { $text }
file-action-make-folder = créer le dossier { $path }
file-action-make-link = créer le lien { $path }
file-action-delete = supprimer entièrement { $path }
file-action-open-directory = consulter le répertoire du job, { $path }
file-cannot-read = impossible de lire { $path }
file-cannot-write = impossible d’écrire { $path }
file-cannot-open = impossible d’ouvrir { $path }
file-cannot-enter = impossible d’entrer dans { $path }
file-cannot-list = impossible de lister { $path }
file-cannot-make = impossible de créer { $path }
file-cannot-measure = impossible de mesurer { $path }
file-cannot-send = impossible d’envoyer les fichiers : { $text }
file-link-leads-out = un lien mène hors du dossier
file-outside = { $path } n’est pas dans le dossier ; écrivez un chemin qui ne commence pas par / et ne contient pas ..
file-path-too-long = { $path } dépasse la limite de { $size } ou { $max } parties ; raccourcissez le chemin
file-path-empty = le chemin est vide ; donnez le nom du fichier
file-is-folder = { $path } est un dossier ; récupérez-le sous forme d’archive
    .portal = { $path } est un dossier ; utilisez « Tout télécharger » sur la page du job
file-special = { $path } est un tube, un socket ou un périphérique, il n’a donc pas de contenu à envoyer
file-shrank = { $path } a rétréci pendant son envoi
file-too-many-files = il contient plus de { $max } fichiers ; récupérez-le en plusieurs fois
file-archive-entries = une archive a au plus { $max } entrées
file-hard-link = { $path } est un lien physique ; créez l’archive avec --hard-dereference
file-odd-entry = { $path } n’est ni un fichier, ni un dossier, ni un lien ; retirez-le
file-not-kept = { $path } n’est pas arrivé en entier, et n’est pas conservé ({ $text }) ; réessayez
file-unsafe-link = { $path } est un lien qui peut mener hors du dossier ; mettez le fichier lui-même à sa place
file-exists = { $path } existe déjà et n’est pas un dossier ; déplacez-le, ou choisissez un autre endroit
file-folder-exists = { $path } est déjà un dossier ; déplacez-le, ou choisissez un autre endroit
file-bad-archive = ce n’est pas une archive tar complète et non compressée : { $text }
file-archive-header = un en-tête est trop long
file-archive-short = le contenu est tronqué
file-archive-trailing = des données suivent sa fin

## Partitions, parts of nodes and more time

job-partition-groups = { $name } est réservée aux groupes Unix { $names } ; adressez-vous à un administrateur
job-partition-accounts = { $name } est réservée aux comptes { $names } ; indiquez-en un avec --account
job-partition-denied-account = { $name } n’est pas pour le compte du job ; indiquez-en un autre avec --account
job-partition-qos = { $name } est réservée aux QOS { $names } ; indiquez-en une avec --qos
job-partition-denied-qos = { $name } n’est pas pour la QOS { $qos } ; indiquez-en une autre avec --qos
job-partition-node-limit = la limite de nœuds de { $name } est de { $max } et le job en demande plus ; demandez moins
job-partition-closed = l’équipe a fermé { $names } aux nouveaux jobs ; choisissez une autre partition, ou réessayez plus tard
job-reserved-part = la réservation { $name } a cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } sur un nœud ; ne demandez pas plus
job-into-maintenance = le job { $job } peut maintenant empiéter sur la maintenance { $name }, qui commence le { $start }
job-into-reservation = le job { $job } peut maintenant empiéter sur la réservation { $name }, qui commence le { $start }
job-time-not-running = le job { $job } n’est pas en cours, il ne peut donc pas recevoir plus de temps
job-time-stopping = le job { $job } est en cours d’arrêt
job-time-unlimited = le job { $job } n’a pas de limite de temps
job-time-too-long = c’est plus que la durée permise à un job ; demandez moins
job-time-maintenance = le job empiéterait sur la maintenance du { $start } ; il peut avoir au plus { $time } de plus
job-time-owner = seul le propriétaire d’un job peut demander plus de temps pour lui
job-time-one-task = le temps supplémentaire vaut pour une tâche d’un tableau ; indiquez-la comme 12_3
job-time-amount = dites combien de temps il faut en plus au job
job-time-already = le job { $job } a déjà la limite de temps { $time }
job-time-only = une demande de temps désigne un job, et ne demande rien d’autre
job-time-or-exception = accordez ce que demande le ticket : plus de temps, ou une exception
job-time-permission = seul un administrateur peut accorder plus de temps, ou un membre du support qui ne l’a pas demandé

## Texts of the system and of libraries

os-not-permitted = opération non permise (erreur système 1)
os-not-found = ce fichier ou dossier n’existe pas (erreur système 2)
os-io = erreur d’entrée/sortie (erreur système 5)
os-arguments = la liste des arguments est trop longue (erreur système 7)
os-exec-format = format d’exécutable incorrect (erreur système 8)
os-again = ressource temporairement indisponible (erreur système 11)
os-memory = impossible d’allouer de la mémoire (erreur système 12)
os-denied = permission refusée (erreur système 13)
os-busy = périphérique ou ressource occupé (erreur système 16)
os-exists = le fichier existe déjà (erreur système 17)
os-not-directory = ce n’est pas un dossier (erreur système 20)
os-is-directory = c’est un dossier (erreur système 21)
os-invalid = argument invalide (erreur système 22)
os-open-files = trop de fichiers ouverts (erreur système 24)
os-text-busy = l’exécutable est en cours d’utilisation (erreur système 26)
os-file-too-large = fichier trop gros (erreur système 27)
os-disk-full = il n’y a plus de place sur le disque (erreur système 28)
os-disk-full-bare = il n’y a plus de place sur le disque
os-read-only = système de fichiers en lecture seule (erreur système 30)
os-broken-pipe = l’autre bout a fermé la connexion (erreur système 32)
os-name-too-long = nom de fichier trop long (erreur système 36)
os-not-empty = le dossier n’est pas vide (erreur système 39)
os-link-loop = trop de niveaux de liens symboliques (erreur système 40)
os-reset = connexion coupée par l’autre bout (erreur système 104)
os-timed-out = délai de connexion dépassé (erreur système 110)
os-refused = connexion refusée (erreur système 111)
os-no-route = aucune route vers la machine (erreur système 113)
os-stale = référence de fichier périmée (erreur système 116)
os-quota = quota de disque dépassé (erreur système 122)
os-quota-musl = quota de disque dépassé (erreur système 122)
os-exit-status = le code de sortie { $count }
os-signal = le signal { $count } ({ $name })
os-deadline = le délai est écoulé
os-unexpected-end = fin de fichier inattendue
os-trap-unreachable = trap wasm : l’instruction `unreachable` a été exécutée
os-trap-bounds = trap wasm : accès mémoire hors limites
os-trap-stack = trap wasm : la pile d’appels est épuisée
os-trap-division = trap wasm : division entière par zéro
os-trap-overflow = trap wasm : dépassement d’entier
