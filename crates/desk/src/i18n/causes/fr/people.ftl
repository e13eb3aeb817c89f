# Refusals, warnings and causes about people, rules, tickets and the portal.

## Frames of violations

rule-violation = { $text }. { $message } (règle { $rule })
rule-violation-article = { $text }. { $message } (règle { $rule }, article { $article })
rule-limit = { $text } (limite { $limit })
    .portal = { $text }

## Amounts and the names of limits

# This has no value, so it matches no text. Other messages insert it.
rule-limit-name =
    .words =
        { $limit ->
            [job_cpus] CPU par job
            [job_gpus] GPU par job
            [job_memory] Mémoire par job
            [job_nodes] Nœuds par job
            [job_time] Durée par job
            [running_jobs] Jobs à la fois
            [running_cpus] CPU à la fois
            [running_gpus] GPU à la fois
            [running_memory] Mémoire à la fois
            [queued] Jobs en attente
            [cpu_hours] Heures CPU
            [gpu_hours] Heures GPU
            [disk_space] Espace disque
            [disk_files] Fichiers sur disque
            [signature] Signature
           *[other] { $limit }
        }
rule-amount = { $limit } = { $text }
    .portal = { rule-limit-name.words } = { $text }
rule-amounts = { $limit } = { $text }, { $text_more }
    .portal = { rule-limit-name.words } = { $text }, { $text_more }
rule-amount-memory = { $size } de mémoire
rule-amount-disk = { $size } d’espace disque
rule-amount-cpu-hours =
    { $count ->
        [one] { $count } heure CPU
       *[other] { $count } heures CPU
    }
rule-amount-gpu-hours =
    { $count ->
        [one] { $count } heure GPU
       *[other] { $count } heures GPU
    }
rule-amount-whole-nodes = { $text } en prenant des nœuds entiers avec --exclusive
rule-amount-whole-cores = { $text } en prenant tous les threads de ses cœurs
rule-write-size = écrivez une taille avec son unité, comme "64G"
rule-write-time = écrivez une durée avec son unité, comme "12h" ou "2d"
rule-write-count = écrivez un nombre entier à partir de 0

## Limits

rule-own-limit = la limite
rule-shared-limit = la limite partagée
rule-no-time-limit = le job n’a pas de limite de temps ; donnez-en une avec --time
    .portal = le job n’a pas de limite de temps ; remplissez « Limite de temps »
rule-job-time = le job demande une durée de { $asked } ; demandez --time={ $max } ou moins
    .portal = le job demande une durée de { $asked } ; mettez { $max } ou moins dans « Limite de temps »
rule-no-jobs = aucun job ne peut s’exécuter ici ; demandez une dérogation à l’équipe
rule-job-hours =
    le job pourrait consommer { $text_asked }, et la limite est de { $text_max } par { $period ->
        [day] jour
        [week] semaine
        [year] an
       *[month] mois
    } ; demandez moins de temps
rule-job-size = le job demande { $text_asked }, et la limite est de { $text_max } ; demandez moins
rule-job-at-once = le job demande { $text_asked }, et { $text_limit } est de { $text_max } à la fois ; demandez moins
rule-hours-used =
    il pourrait consommer { $text_asked }, et la limite pour { $period ->
        [day] aujourd’hui
        [week] cette semaine
        [year] cette année
       *[month] ce mois-ci
    } est de { $text_max }, dont { $text_used } déjà en consommation ou en réserve pour des jobs en cours ; il démarrera quand elles suffiront, ou plus tôt avec une limite de temps plus courte
rule-in-use = { $text_limit } est de { $text_max } à la fois, et l’usage actuel de { $text_used } ; il démarrera quand assez de jobs seront terminés
rule-queue-full = { $text_limit } de jobs ou de tâches en attente est de { $max } ; il y en a déjà { $waiting } et vous en demandez { $asked } de plus ; soumettez-en moins, ou plus tard
rule-partition-closed = la partition { $partition } ne vous est pas ouverte ; utilisez --partition={ $name }
    .portal = la partition { $partition } ne vous est pas ouverte ; choisissez { $name } dans « Partition »
rule-partition-closed-two = la partition { $partition } ne vous est pas ouverte ; utilisez --partition={ $name } ou { $other }
    .portal = la partition { $partition } ne vous est pas ouverte ; choisissez { $name } ou { $other } dans « Partition »
rule-partition-closed-three = la partition { $partition } ne vous est pas ouverte ; utilisez --partition={ $name }, { $second } ou { $other }
    .portal = la partition { $partition } ne vous est pas ouverte ; choisissez { $name }, { $second } ou { $other } dans « Partition »
rule-disk-used = l’usage est de { $text_used }, et la limite est de { $text_max } ; supprimez des fichiers, puis lancez `turno user measure`
    .portal = l’usage est de { $text_used }, et la limite est de { $text_max } ; supprimez des fichiers, puis utilisez « Mesurer maintenant » dans « Usage et limites »
rule-disk-upload = l’envoi contient au moins { $text_files } ({ $text_size }), et votre limite de { $text_max } laisse { $text_left } ; envoyez moins, ou faites de la place avec `turno uploads`, ou supprimez des fichiers et lancez `turno user measure`
    .portal = l’envoi contient au moins { $text_files } ({ $text_size }), et votre limite de { $text_max } laisse { $text_left } ; envoyez moins, ou allez dans « Usage et limites » pour supprimer d’anciens envois, ou pour utiliser « Mesurer maintenant » après avoir supprimé des fichiers

## Other rules about jobs

rule-mail-address = { $address } n’est pas votre adresse ; retirez --mail-user
rule-mail-domain = { $text }, ou utilisez-en une en { $text_domain }
rule-idle-gpu = un GPU du job est inactif depuis { $time }
rule-idle-gpu-last = { $text }, et le job sera annulé s’il le reste encore { $time }
rule-native-code = il exécute du code natif
rule-owner-suspended = l’accès de son propriétaire a été suspendu
rule-owner-revoked = l’accès de son propriétaire a été révoqué

## Signatures and cases

rule-signature = { $text_place } : correspondance avec la signature { $id } ({ $words })
rule-signature-program = { $text_place }, qui exécute { $program }, correspond à la signature { $id } ({ $words })
rule-signature-line = la ligne { $count } du script
rule-signature-process = la commande d’un processus
rule-signature-file = le fichier d’un programme en cours
rule-signature-exempt = { $text } ; s’il s’agit d’un travail légitime, demandez à l’équipe de l’exempter
rule-no-case = il n’y a pas de dossier { $id } ; `turno case list` les liste
    .portal = il n’y a pas de dossier { $id } ; ils sont dans « Dossiers d’infraction »
rule-case-closed = le dossier { $id } a déjà été clos par { $name }

## What the rules require of a person

rule-access-ended =
    l’accès de { $name } est { $text_state ->
        [revoked] révoqué
        [suspended] suspendu
       *[other] { $text_state }
    } ; `turno user show` dit pourquoi, et l’équipe examine les recours
    .portal =
        l’accès de { $name } est { $text_state ->
            [revoked] révoqué
            [suspended] suspendu
           *[other] { $text_state }
        } ; le motif est dans « Réglages », et l’équipe examine les recours
rule-suspended-until = suspendu jusqu’au { $until }
rule-access-expired = l’accès de { $name } a expiré le { $time } ; demandez à un administrateur de le prolonger
rule-other-uid = l’inscription de { $name } porte un autre uid ; demandez à un administrateur de lancer `turno user set { $same_name }`
    .portal = l’inscription de { $name } porte un autre uid ; demandez à un administrateur d’enregistrer à nouveau sa fiche dans « Personnes »
rule-not-approved = votre demande d’accès n’est pas encore approuvée
rule-not-registered = vous n’avez pas d’inscription ; demandez l’accès avec `turno user request`
    .portal = vous n’avez pas d’inscription ; demandez l’accès d’abord
rule-no-purpose = vous n’avez pas d’objectif enregistré ; indiquez le vôtre à un administrateur
rule-no-sponsor = vous n’avez pas de responsable actif ; demandez à un administrateur d’en enregistrer un
rule-rules-changed = les règles ont changé depuis que vous les avez acceptées ; lancez `turno rules accept`
    .portal = les règles ont changé depuis que vous les avez acceptées ; relisez-les et acceptez-les à nouveau
rule-rules-not-accepted = vous n’avez pas accepté les règles ; lancez `turno rules accept`
    .portal = vous n’avez pas accepté les règles ; lisez-les et acceptez-les d’abord
rule-rules-outdated = ce ne sont pas les règles en vigueur ; relisez-les
rule-needs-purpose = dites à quoi il servira (--purpose)
    .portal = remplissez « Objectif »
rule-needs-sponsor = indiquez le compte de votre responsable (--sponsor)
    .portal = indiquez le nom d’utilisateur de votre responsable dans « Responsable »

## The policy

rule-policy-stays = { $text } ; la politique en vigueur est conservée
rule-policy-folder = impossible de lire le dossier de la politique { $path }
rule-policy-unknown-name =
    la règle { $rule } nomme { $kind ->
        [partition] la partition
        [account] le compte
       *[QOS] la QOS
    } { $name }, qui n’existe pas sur ce cluster
rule-policy-unknown-profile = des utilisateurs ont le profil { $profile }, absent de la politique ; ils reçoivent son default_profile, s’il y en a un

## Exceptions and sanctions

rule-unknown = il n’y a pas de règle { $rule } ; `turno policy show` les liste
    .portal = il n’y a pas de règle { $rule } ; elles sont dans « Politique »
rule-exception-end = la fin doit être dans le futur, et dans dix ans au plus
rule-exception-profile = la règle { $rule } ne s’applique pas au profil de { $name } ; `turno user show { $same_name }` indique celles qui s’appliquent
    .portal = la règle { $rule } ne s’applique pas au profil de { $name } ; sa page dans « Personnes » indique celles qui s’appliquent
rule-exception-limit = la règle { $rule } n’a pas de limite { $limit } ; `turno policy show` liste les siennes
    .portal = la règle { $rule } n’a pas de limite « { rule-limit-name.words } » ; les siennes sont dans « Politique »
rule-exception-signature = la règle { $rule } n’a pas cette signature ; `turno case list` liste celles qui ont été détectées
    .portal = la règle { $rule } n’a pas cette signature ; celles qui ont été détectées sont dans « Dossiers d’infraction »
rule-whole = toute la règle
rule-exception-lower = { $name } a déjà une dérogation pour { $text } jusqu’au { $until }, et celle-ci la raccourcirait ou la réduirait ; fermez le ticket, ou mettez d’abord fin à cette dérogation
rule-exception-unknown = { $name } n’a pas cette dérogation à cette règle ; `turno exception list` les liste
    .portal = { $name } n’a pas cette dérogation à cette règle ; elles sont dans « Dérogations en vigueur »
rule-exception-lifted = toute la règle { $rule } est levée, les limites accordées ne s’appliquent donc pas ; `turno exception end { $name } { $same_rule } --only whole` y met fin
    .portal = toute la règle { $rule } est levée, les limites accordées ne s’appliquent donc pas ; mettez fin à cette dérogation dans « Dérogations en vigueur »
rule-exception-overruled = la dérogation accorde { $text_granted } pour la règle { $rule }, mais la règle { $other } fixe encore { $limit } à { $text_max } ; il lui faut aussi une dérogation
    .portal = la dérogation accorde { $text_granted } pour la règle { $rule }, mais la règle { $other } fixe encore « { rule-limit-name.words } » à { $text_max } ; il lui faut aussi une dérogation
rule-sanction-revoked = l’accès de { $name } est révoqué ; rétablissez-le d’abord
rule-sanction-end = seule une suspension a une date de fin ; retirez-la
rule-sanction-none = l’accès de { $name } n’est ni suspendu ni révoqué

## Permissions

permission-read-job = seuls le propriétaire d’un job, un administrateur, l’équipe d’assistance ou le responsable de son cours peuvent le consulter
permission-cancel-job = seuls le propriétaire d’un job ou un administrateur peuvent l’annuler ou lui envoyer un signal
permission-change-job = seuls le propriétaire d’un job ou un administrateur peuvent le modifier
permission-rerun-job = seul le propriétaire d’un job peut le relancer
permission-job-step = seul le propriétaire d’un job peut y lancer une étape ou s’y attacher
permission-contained = un job confiné ne peut pas faire cela ; faites-le hors du job
permission-contained-job = un job confiné n’atteint que les jobs confinés de son propriétaire qui ont la même image et les mêmes montages, et pas plus de réseau ; faites-le hors du job
permission-contained-step = un job confiné ne lance d’étapes qu’en lui-même et dans les jobs qu’il a soumis
permission-job-files = seul le propriétaire d’un job peut lister ou télécharger ses fichiers
permission-release-job = un administrateur retient ce job, et seul un administrateur peut le libérer
permission-raise-time = seul un administrateur peut augmenter la limite de temps d’un job en cours
permission-suspend-job = seul un administrateur peut suspendre ou reprendre un job ; `scancel --full --signal=STOP` met le vôtre en pause
    .portal = seul un administrateur peut suspendre ou reprendre un job
permission-nice = seul un administrateur peut donner un nice négatif ; utilisez 0 ou plus
permission-other-users = ceci est réservé à d’autres utilisateurs
permission-report = seuls un administrateur ou un auditeur peuvent obtenir un rapport sur d’autres utilisateurs
permission-nodes = seul un administrateur peut gérer les nœuds
permission-add-machine = seul un administrateur peut ajouter une machine, sur le head et en tant que root ou utilisateur du head
permission-doctor = seul un administrateur peut vérifier la base de données et le courriel du head
permission-tokens = seul un administrateur peut gérer les jetons d’un autre utilisateur
permission-links = les liens se créent sur le head ou sur un nœud de connexion ; lancez-y `turno login`, ou connectez-vous par courriel
permission-see-person = seuls la personne, son responsable et l’équipe peuvent voir ceci
permission-someone-else = seul un administrateur peut faire ceci pour quelqu’un d’autre
permission-sponsor = seuls le responsable ou un administrateur peuvent faire ceci, sur le head ou avec un jeton
    .portal = seuls le responsable ou un administrateur peuvent faire ceci
permission-people = seul un administrateur peut gérer les personnes, leurs dérogations et les comptes ; demandez-le dans un ticket
permission-reload-policy = seul un administrateur peut recharger la politique
permission-try-policy = seuls un administrateur ou un auditeur peuvent essayer une politique sur l’historique
permission-try-signatures = les nouvelles signatures fouillent les scripts des autres, donc seul un administrateur peut les essayer
permission-see-cases = seule l’équipe peut voir les dossiers
permission-close-case = seul un administrateur peut clore un dossier, ou un membre de l’assistance qu’il ne concerne pas
permission-audit = seuls un administrateur ou un auditeur peuvent lire le journal d’audit
permission-see-ticket = seuls le demandeur, les personnes en copie et l’équipe peuvent voir un ticket
permission-ticket-people = seuls le demandeur et l’équipe peuvent changer les participants d’un ticket
permission-notes = les notes sont pour l’équipe, et non pour le demandeur d’un ticket
permission-support = seuls l’équipe d’assistance et les administrateurs peuvent faire ceci, sur le head ou avec un jeton
    .portal = seuls l’équipe d’assistance et les administrateurs peuvent faire ceci
permission-failed-mail = seul un administrateur peut réessayer ou abandonner des courriels
permission-other-tokens = seul un administrateur qui est root ou l’utilisateur du head peut créer les jetons d’un autre utilisateur
permission-token-roles = vos jetons portent vos rôles, créez-les donc sur le head
permission-confirm-address = seuls le titulaire du compte, root ou l’utilisateur du head peuvent confirmer une adresse qui permet de s’y connecter

## Signing in, and tokens

sign-in-account-lookup = le head ne peut pas consulter votre compte (uid { $uid }) ; réessayez, ou prévenez un administrateur
sign-in-uid-differs = l’uid { $uid } n’est pas le même compte sur { $text_machine } que sur le head ({ $name }) ; demandez à un administrateur de les accorder
sign-in-standby = le head de secours
sign-in-account-gone = le compte Unix de cette session n’existe plus ; reconnectez-vous
sign-in-no-token = { $text } ; `turno token create` sur le cluster en donne un
    .portal = { $text } ; créez-en un dans « Réglages »
sign-in-send-token = envoyez un jeton, sous la forme Authorization: Bearer TOKEN
sign-in-bad-token = le jeton est inconnu, expiré ou révoqué
sign-in-node-port = ce port est pour les nœuds ; l’API est à l’adresse `listen` du head
sign-in-device-unknown = aucune machine n’attend avec ce code ; vérifiez-le, ou relancez `turno login`
sign-in-device-too-many = trop de machines attendent de se connecter ; réessayez dans quelques minutes
sign-in-device-refused = le code a été refusé ou a expiré ; relancez `turno login`
sign-in-no-portal = ce head ne sert pas de portail pour le moment
sign-in-unknown = vous n’avez pas cette session ; elle a peut-être pris fin
sign-in-no-mail = ce cluster n’envoie pas de liens par courriel ; lancez-y `turno login`
sign-in-link-used = ce lien a déjà servi, ou date de plus de { $minutes } minutes ; demandez-en un autre
sign-in-no-unix-account = il n’y a pas de compte Unix { $name }
sign-in-token-name = le nom du jeton
sign-in-token-time = un jeton dure d’une seconde à dix ans
sign-in-too-many-tokens = un utilisateur a au plus { $max } jetons ; révoquez-en avec `turno token revoke`
    .portal = un utilisateur a au plus { $max } jetons ; révoquez-en dans « Réglages »
sign-in-token-unknown = ce jeton n’existe pas ; `turno token list` donne leurs identifiants
    .portal = ce jeton n’existe pas ; il est peut-être déjà révoqué

## Requests to the head

request-too-many-open = vous avez { $max } requêtes en cours ; laissez-en finir
request-too-many-connections = trop de connexions sont ouvertes ; fermez-en
request-too-many-attempts =
    il y a eu trop de tentatives ; réessayez dans { $count ->
        [one] { $count } seconde
       *[other] { $count } secondes
    }
request-no-database = le head ne peut pas utiliser sa base de données pour le moment ; réessayez, et prévenez un administrateur si cela dure
request-standby = ce head est en secours d’un autre, ou ne peut pas joindre sa base de données ; réessayez, ou essayez l’autre head
request-late = { $text } ne répond pas à temps ; consultez le journal du head
request-scheduler = l’ordonnanceur
request-database = la base de données
request-bad-id = { $value } n’est pas un identifiant ; un identifiant est un nombre entier
request-bad-address = l’adresse n’est pas de l’UTF-8 valide ; vérifiez-la
request-bad-parameter = un paramètre est incorrect
request-whole-number = donnez un nombre entier
request-smaller-number = donnez un nombre plus petit
request-no-route = il n’y a pas de route { $path } ; { $list } les liste
request-bad-method = cette route n’accepte pas { $method }

## People's records

person-what-full-name = le nom complet
person-what-purpose = l’objectif
person-what-address = l’adresse
person-what-sponsor = le responsable
person-what-profile = le profil
person-what-language = la langue
person-what-identity = une identité
person-what-account = un compte
person-what-reason = le motif
person-what-title = le titre
person-what-link = le lien
person-bad-name = { $value } n’est pas un nom d’utilisateur ; écrivez le nom du compte Unix
person-needs-reason = donnez un motif, qui ira dans le journal d’audit
person-bad-address = { $value } n’est pas une adresse de courriel ; écrivez-en une comme name@example.org
person-bad-language = { $value } n’est pas une langue ; écrivez un code comme en, pt, es ou fr
person-bad-date = { $value } n’est pas une date ; écrivez-la comme 2030-12-31
person-unknown-choice =
    il n’y a pas de { $kind ->
        [profile] profil
        [account] compte
       *[other] { $kind }
    } { $name } ; choisissez parmi { $names }
person-no-choices =
    il n’y a pas de { $kind ->
        [profile] profil
       *[account] compte
    } { $name }, ni aucun autre ; retirez-le
person-too-many-items =
    une personne a au plus { $max } { $items ->
        [exceptions] dérogations
       *[other] { $items }
    }
person-too-many-accounts = une personne a au plus { $max } identités, et autant de comptes
person-too-many-identities = une personne a au plus { $max } identités ; demandez à un administrateur
person-shared-identity = { $identity } appartiendrait à la fois à { $first } et à { $second } ; retirez-la à l’une de ces personnes
person-own-sponsor = { $name } ne peut pas être son propre responsable
person-not-a-sponsor = { $sponsor } ne peut pas être responsable de { $name } ; indiquez le compte d’un utilisateur actif qui a le rôle de responsable
person-too-many = un cluster a au plus { $max } utilisateurs
person-unknown = il n’y a pas d’utilisateur { $name } ; `turno user list` les liste
    .portal = il n’y a pas d’utilisateur { $name } ; ils sont dans « Personnes »
person-changed = la fiche de { $name } a changé depuis son affichage ; relisez-la, puis recommencez
person-needs-name = chaque personne doit avoir un nom
person-listed-twice = { $name } apparaît deux fois ; n’en gardez qu’une
person-keeps-name = une personne garde le nom de son compte Unix ; retirez "name"
    .portal = une personne garde le nom de son compte Unix ; il ne peut pas être modifié
person-link-unregistered = seuls les utilisateurs inscrits peuvent lier une connexion ; demandez d’abord l’accès
person-registered = { $name } a déjà une inscription ; choisissez un autre nom, ou modifiez cette personne avec `turno user set { $same_name }`
    .portal = { $name } a déjà une inscription ; choisissez un autre nom, ou modifiez cette personne dans « Personnes »
person-no-unix-account = { $name } n’a pas encore de compte Unix
person-last-day-past = le dernier jour de { $name } est passé
person-other-uid = { $name } a un autre uid qu’avant ; si c’est la même personne, lancez d’abord `turno user set { $same_name }`
    .portal = { $name } a un autre uid qu’avant ; si c’est la même personne, enregistrez d’abord à nouveau sa fiche dans « Personnes »
person-roles-wait = le profil et les rôles de { $name } ne comptent qu’une fois cette personne approuvée ou ajoutée par un administrateur
person-check-address = le compte Unix { $name } existe, et { $address } demande à s’y connecter ; vérifiez que c’est bien le sien
person-address-unconfirmed = { $address } ne permet pas de se connecter en tant que { $name } tant que { $same_name } ou root n’a pas lancé `turno user confirm-address { $same_address } --user { $user }` sur le cluster
    .portal = { $address } ne permet pas de se connecter en tant que { $name } tant que { $same_name } ou root n’a pas utilisé « Confirmer l’adresse »
person-address-early = { $name } n’a pas encore d’inscription ; confirmez l’adresse après l’approbation
person-address-unknown = { $address } n’est pas une adresse de { $name } ; `turno user show { $same_name }` les liste
    .portal = { $address } n’est pas une adresse de { $name } ; rouvrez la page pour les voir
person-publication-changed = cette publication a été modifiée ou retirée depuis son affichage ; relisez la liste
person-publication-title = donnez son titre
person-publication-year = { $year } ne peut pas être l’année d’une publication ; donnez-en une de { $first } à { $last }

## Requests for access

access-bad-name = le nom d’un compte commence par une lettre et a jusqu’à 32 caractères : de a à z, chiffres, -, _ et .
access-asked-already = vous avez déjà demandé le compte { $name } ; écrivez à l’équipe
access-name-taken = le nom { $name } est déjà pris ; choisissez-en un autre ou, si c’est le vôtre, lancez `turno login` sur le cluster
access-too-many = trop de demandes attendent une réponse ; écrivez à l’équipe
access-address-waits = une demande avec l’adresse { $address } attend déjà ; connectez-vous avec un lien par courriel pour la voir
access-address-known = l’adresse { $address } a déjà un compte ici ; connectez-vous à celui-ci, ou écrivez à l’équipe
access-no-request = aucune demande de ce nom n’attend ; `turno user list` les liste
    .portal = aucune demande de ce nom n’attend ; elles sont dans « Personnes »
access-none-of-yours = vous n’avez pas de demande d’accès ; envoyez-en une d’abord
access-admin-fields = les rôles, les parts, les comptes, les identités et l’expiration sont fixés par un administrateur ; retirez-les
access-nothing-to-request =
    { $name } { $standing ->
        [suspended] a un accès suspendu
        [revoked] a un accès révoqué
        [expired] a un accès expiré
       *[registered] a déjà une inscription
    }, il n’y a donc rien à demander ; adressez-vous à un administrateur
access-in-person = { $name } figure déjà ici, et doit faire sa demande en personne avec `turno user request`
    .portal = { $name } figure déjà ici, et doit faire sa demande en personne dans « Demander l’accès »
access-request-waits = une demande de { $name } attend ; répondez-y d’abord avec `turno user approve { $same_name }` ou `decline`
    .portal = une demande de { $name } attend ; répondez-y d’abord dans « Personnes »
access-declined-before = une demande de { $name } a déjà été refusée
access-renamed = la demande est maintenant pour { $name }
access-last-day-past = le dernier jour est passé ; donnez-en un plus tardif avec --expires
    .portal = le dernier jour est passé ; donnez-en un plus tardif dans « Dernier jour »
access-not-confirmed = { $sponsor } ne l’a pas confirmée ; attendez, ou lancez `turno user confirm { $name }` à sa place
    .portal = { $sponsor } ne l’a pas confirmée ; attendez, ou utilisez « Confirmer » à sa place
access-check-addresses = le compte Unix { $name } existe, et { $giver } demande à s’y connecter avec une adresse ; si c’est celle de son titulaire, cochez la case dans le portail ou approuvez avec { $options }
    .portal = le compte Unix { $name } existe, et { $giver } demande à s’y connecter avec une adresse ; si c’est celle de son titulaire, cochez la case qui l’indique
access-directory = { $text } ; vérifiez le serveur d’annuaire, puis réessayez
access-system-account = { $name } est un compte du système ; refusez cette demande
access-no-unix-account = il n’y a pas de compte Unix { $name } ; créez-le, ou définissez `create_account` dans la configuration
access-create-failed = { $program } { $text } ; corrigez cela, puis réessayez
access-create-no-account = a réussi, mais le head ne voit pas ce compte
access-create-status = a échoué ({ $text_status }) : { $output }
access-create-unfinished = ne peut pas être exécuté jusqu’au bout : { $text }

## Importing people

import-line = ligne { $count } : { $text }
import-not-csv = ceci est un classeur dans son propre format ; enregistrez-le en CSV
import-no-header = aucune ligne ne nomme les colonnes ; ajoutez-en une comme user,full name,email
import-two-columns = deux colonnes donnent le champ { $column } ; supprimez-en une
import-no-rows = aucune ligne ne suit les noms des colonnes de la ligne { $line }
import-mixed-dates = la ligne { $line } contient { $date } et la ligne { $other_line } contient { $other_date } ; écrivez toutes les dates de la même façon, de préférence comme 2030-12-31
import-ambiguous-date = { $date } peut commencer par le jour ou par le mois ; précisez-le avec --dates dmy ou --dates mdy
    .portal = { $date } peut commencer par le jour ou par le mois ; précisez-le dans « Ordre des dates »
import-too-many-cells = la ligne { $line } a plus de cellules qu’il n’y a de colonnes ; mettez entre guillemets le texte qui contient { $delimiter }
import-no-name = la ligne { $line } n’a pas de nom d’utilisateur ; indiquez-le, ou supprimez la ligne
import-totals = la ligne { $line } ressemble à une ligne de totaux ; supprimez-la
import-heading = la ligne { $line } ne contient que { $name }, qui n’est pas un compte Unix ; supprimez-la si c’est un titre, ou remplissez une autre colonne
import-name-twice = { $name } figure aux lignes { $first } et { $second } ; n’en gardez qu’une
import-unused-column = la colonne { $title } n’est pas utilisée
import-formula = { $value } est une erreur du tableur ; corrigez sa formule
import-shares = { $value } n’est pas un nombre entier de parts
import-role = { $value } ne figure pas parmi user, sponsor, support, auditor et admin

## Accounts

account-bad-name = donnez au compte un nom d’au plus 64 lettres, chiffres, -, _ et ., autre que { $root }
account-configured = la configuration définit le compte { $name } ; c’est là qu’il faut le modifier
account-no-parent = il n’y a pas de compte { $name } ; ajoutez-le d’abord
account-cycle = { $name } ne peut pas être sous lui-même ; choisissez un autre parent
account-too-deep = les comptes ont au plus { $max } niveaux
account-too-many = il y a au plus { $max } comptes
account-unknown = il n’y a pas de compte { $name } ; `turno account list` les liste
    .portal = il n’y a pas de compte { $name } ; ils sont dans « Comptes »
account-not-empty = { $member } est encore dans le compte { $name } ; videz-le d’abord

## Managing nodes and reservations

manage-name-nodes = indiquez de 1 à { $max } nœuds
manage-needs-reason = donnez un motif, que les utilisateurs verront, comme Reason="nouveau disque"
    .portal = remplissez « Motif », que les utilisateurs verront
reservation-keeps-name = une réservation garde son nom ; supprimez-la et créez-en une autre
reservation-unknown-user = le head ne connaît pas l’utilisateur { $name }
reservation-exists = il y a déjà une réservation { $name } ; modifiez-la ou supprimez-la
    .portal = il y a déjà une réservation { $name } ; choisissez un autre nom, ou supprimez-la d’abord
reservation-running-jobs = il pourrait alors rester { $text_jobs } sur ces nœuds ({ $ids }) ; leur exécution n’est pas interrompue
reservation-strands = ces jobs en attente ne peuvent plus démarrer, et leurs propriétaires en sont informés : { $ids }
reservation-gone-for-job = la réservation { $name } est terminée ou a été supprimée ; videz le ReservationName du job, ou annulez-le
reservation-bad-name = donnez à la réservation un nom d’au plus 64 lettres, chiffres, -, _ et .
reservation-needs-nodes = indiquez les nœuds à réserver, ou ALL
reservation-needs-people = dites pour qui elle est avec Users=, Accounts= ou Groups=, ou indiquez Flags=MAINT
    .portal = dites pour qui elle est dans « Utilisateurs » ou « Comptes », ou cochez « Pour maintenance »
reservation-bad-people = indiquez jusqu’à { $max } utilisateurs et comptes, chacun par son simple nom
reservation-unknown-account = aucun compte ne s’appelle { $name }, il n’a donc pas de membres ; indiquez des utilisateurs
reservation-bad-end = la réservation doit finir après son début, et dans le futur
reservation-repeats = une réservation qui se répète doit finir avant de recommencer
reservation-too-many = il y a { $max } réservations, ce qui est la limite ; supprimez-en
reservation-overlaps = la réservation { $name } a certains de ces nœuds à ce moment ; choisissez-en d’autres, ou un autre moment

## Tickets

ticket-what-subject = l’objet
ticket-what-text = le texte
ticket-what-attachments = l’ensemble des pièces jointes
ticket-what-job = l’identifiant du job
ticket-advice-subject = mettez le reste dans le texte
ticket-advice-text = joignez un long journal sous forme de fichier
ticket-advice-attachment = laissez-le sur le cluster, et donnez son chemin
ticket-advice-job = indiquez une tâche, ou tout le tableau
ticket-too-many-attachments = un message a au plus { $max } pièces jointes ; mettez-les dans une archive
ticket-unknown = il n’y a pas de ticket { $id } ; `turno ticket list --all` les liste
    .portal = il n’y a pas de ticket { $id } ; vérifiez son numéro
ticket-too-fast = vous avez beaucoup écrit ou joint en peu de temps ; attendez quelques minutes
ticket-full = un ticket contient au plus { $max } messages ; ouvrez-en un autre
ticket-too-many-copies = un ticket a au plus { $max } personnes en copie
ticket-empty = donnez un objet ou un texte
ticket-empty-subject = l’objet est vide
ticket-empty-reply = la réponse est vide ; écrivez quelque chose
ticket-empty-reply-or-file = la réponse est vide ; écrivez quelque chose, ou joignez un fichier
ticket-report-changed = le rapport n’est pas celui que turno a donné ; retirez-le, ou joignez le vôtre sous forme de fichier
ticket-no-attachment = le ticket { $id } n’a pas de pièce jointe { $number }
ticket-unknown-user = il n’y a pas d’utilisateur { $name } ; donnez le nom de son compte
ticket-outside-address = { $address } n’est l’adresse d’aucun utilisateur ; indiquez un utilisateur, ou demandez à l’équipe de la mettre en copie
ticket-not-copied = { $name } n’est pas en copie du ticket { $id }
ticket-not-staff = { $name } ne fait pas partie de l’équipe ; choisissez quelqu’un qui a le rôle d’assistance ou d’administration
ticket-merge-full = ensemble, ils dépasseraient { $max } messages ; fermez-en plutôt un
ticket-merged-already = le ticket { $id } est déjà fusionné, ou ne fait qu’un avec le ticket { $other }
ticket-merge-shares = les messages de l’autre ticket deviendraient visibles pour { $names } ; si c’est voulu, ajoutez --share
    .portal = les messages de l’autre ticket deviendraient visibles pour { $names } ; si c’est voulu, cochez « Même s’il concerne d’autres personnes »

## Requests for exceptions

ticket-rule-or-limits = levez toute la règle ou donnez des limites, mais pas les deux
ticket-cannot-approve = le ticket { $id } ne peut pas être approuvé : { $text }
ticket-asks-access = c’est une demande d’accès ; répondez-y avec `turno user approve { $name }`
    .portal = c’est une demande d’accès ; répondez-y sur la page de { $name } dans « Personnes »
ticket-is-closed = il est fermé ; rouvrez-le d’abord
ticket-time-asked-already = le ticket { $id } demande déjà plus de temps pour ce job ; répondez-y pour changer la durée
ticket-other-requester = son demandeur est maintenant { $name } ; relisez-le
ticket-no-limit-request = ce n’est pas une demande de limite ; `turno ticket set { $id } --kind limit` en fait une
    .portal = ce n’est pas une demande de limite ; mettez d’abord son « Type » à « Demande de limite »
ticket-other-rule = le ticket demande des limites d’une autre règle ; indiquez --max, ou --whole-rule pour lever celle-ci
    .portal = le ticket demande des limites d’une autre règle ; choisissez une limite et sa « Nouvelle valeur », ou « Toute la règle » pour lever celle-ci
ticket-needs-rule = indiquez --rule et --for, comme --rule ID --for 14d ; `turno user show` nomme les règles
    .portal = remplissez « Règle » et « Jusqu’au »
ticket-wrong-kind = seul un ticket du type limit demande une dérogation
    .portal = seul un ticket du type « Demande de limite » demande une dérogation

## A ticket's history, where each line follows the name of whoever acted

ticket-event-closed = a fermé le ticket
ticket-event-reopened = a rouvert le ticket
ticket-event-merged = a fusionné le ticket { $id } ({ $subject }) avec celui-ci
ticket-event-copied = a mis { $name } en copie
ticket-event-removed = a retiré { $name } du ticket
ticket-event-requester = a désigné { $name } comme demandeur
ticket-event-renamed = a changé l’objet en { $subject }
ticket-event-kind =
    a changé le type en { $kind ->
        [help] aide
        [error] erreur
        [suggestion] suggestion
        [incident] incident
        [access] accès
        [limit] demande de limite
        [appeal] recours
        [case] dossier d’infraction
        [node] nœud
       *[other] { $kind }
    }
ticket-event-priority =
    a changé la priorité en { $priority ->
        [low] basse
        [normal] normale
        [high] haute
        [urgent] urgente
       *[other] { $priority }
    }
ticket-event-assigned =
    { $name ->
        [nobody] a retiré l’attribution du ticket
       *[other] a attribué le ticket à { $name }
    }
ticket-event-not-mailed = ne l’a envoyé à personne par courriel, car trop de messages sont arrivés pour ce ticket

## Canned answers

ticket-canned-unknown = il n’y a pas de réponse type { $name } ; `turno desk canned` les liste
    .portal = il n’y a pas de réponse type { $name } ; elles sont dans « Réponses types »
ticket-canned-name = donnez-lui un nom d’au plus 64 lettres, chiffres, -, _ et .
ticket-canned-empty = son texte est vide
ticket-canned-too-many = il y a { $max } réponses types ; retirez-en
ticket-canned-needs-job = la réponse { $name } parle d’un job, et le ticket { $id } n’en a pas

## Incoming mail

mail-aside-own = c’est turno lui-même qui l’a envoyé
mail-aside-full = son ticket est plein
mail-aside-automatic = il est automatique, et ne répond à aucun ticket
mail-aside-other-desk = l’autre service d’assistance l’a envoyé, et il ne répond à aucun ticket
mail-aside-too-much = trop de courriels sont arrivés en peu de temps
mail-aside-unknown = aucun courriel { $id } n’est mis de côté ; `turno desk aside` les liste
    .portal = aucun courriel { $id } n’est mis de côté ; ils sont dans « Courriels reçus et mis de côté »
mail-unreadable = le courriel ne peut pas être lu pour le moment : { $text }
mail-reader-stopped = le processus qui le lisait a été arrêté
mail-no-headers = ceci n’est pas un courriel : il n’a pas d’en-tête From, To, Subject ni Message-ID
mail-end = la fin du courriel

## Mail that fails

mail-fails = les courriels vers { $address } échouent, la dernière fois le { $date } : { $text }
mail-choose-failed = donnez des identifiants de `turno mail failed`, ou --all
    .portal = choisissez un courriel dans « Courriels en échec », ou utilisez « Tout réessayer »
mail-none-failed = aucun de ceux-ci n’est en échec et encore conservé ; un rejet ne peut pas être réessayé, car le courriel était déjà parti
mail-url-gone = son url n’est plus dans la configuration
mail-server-silent = le serveur ne répond pas
mail-server-answered = il a répondu { $answer }
mail-oauth-refused = il refuse la connexion OAuth2
mail-oauth-no-token = { $server } ne donne pas de jeton OAuth2
mail-oauth-bad-answer = la réponse OAuth2 n’a pas d’access_token
mail-rt-not-json = sa réponse n’est pas du JSON ; `url` est-elle celle de Request Tracker ?
mail-rt-no-id = il manque un identifiant à sa réponse
mail-rt-status = il garde l’état de son ticket { $id } : { $answer }

## The audit log

audit-more-refusals = { $text } (après d’autres refus sans entrée : { $skipped })
audit-bad-checkpoint = un point de contrôle s’écrit NUMÉRO:HASH, comme l’affiche `turno audit checkpoint`
    .portal = un point de contrôle s’écrit NUMÉRO:HASH, comme l’affiche « Synthèse pour le comité »
audit-entry-missing = l’entrée { $number } manque
audit-entries-missing = les entrées { $first } à { $last } manquent
audit-bad-hash = l’entrée { $number } ne correspond pas à son empreinte : elle a été modifiée ou déplacée, elle ou la précédente
audit-pruned = les entrées 1 à { $last } ont été purgées, ce que [retention] ne permet pas ; si c’était permis à l’époque, mettez-y `audit_pruned_through = { $same_last }`
audit-empty = le journal est vide : toutes les entrées ont été retirées
audit-checkpoint-pruned = l’entrée { $number } du point de contrôle a été purgée, il ne prouve donc rien ; utilisez-en un plus récent
audit-tail-cut = le journal s’arrête à l’entrée { $last }, avant l’entrée { $number } du point de contrôle : sa fin a été coupée
audit-rebuilt = l’entrée { $number } n’est pas celle du point de contrôle : la chaîne a été refaite, ou sa fin coupée puis réécrite

## The portal's own refusals: pages and signing in

web-no-page = il n’y a pas de page à cette adresse
web-long-address = l’adresse est trop longue ; raccourcissez-la
web-page-failed = la page ne peut pas être produite ; prévenez un administrateur, dont le journal donne la cause
web-no-provider = ce cluster n’a pas de fournisseur d’identité ; connectez-vous avec un lien
web-provider-refused = le fournisseur n’a pas ouvert votre session
web-provider-advice = réessayez, ou utilisez un lien
web-provider-reason = le fournisseur n’a pas ouvert votre session{ $reason } ; réessayez, ou utilisez un lien
web-provider-failed = la connexion par le fournisseur a échoué ; réessayez, ou prévenez un administrateur, dont le journal donne la cause
web-unknown-flow = cette connexion n’a pas commencé dans ce navigateur, ou a pris trop de temps ; recommencez
web-sign-in-ended = votre session a pris fin ; reconnectez-vous dans un autre onglet, puis continuez dans celui-ci, qui garde ce que vous avez saisi
web-earlier-sign-in = cette page venait d’une session précédente, rien n’a donc été fait ; vérifiez le formulaire, et renvoyez-le
web-foreign-form = ce formulaire vient d’une session précédente ou d’un autre site, ou les cookies sont désactivés ; ouvrez { $url } et rechargez la page

## The portal's own refusals: any form

web-form-not-taken = le formulaire n’a pas été accepté : { $text }
web-form-too-large = il dépasse la limite de { $text_limit } ; envoyez moins
web-other-files = vous envoyez d’autres fichiers ; attendez qu’ils soient arrivés
web-unknown-action = le formulaire ne dit pas quoi faire ; rechargez la page
web-bad-number = { $value } n’est pas un nombre entier qui convienne ici
web-needs-name = donnez-lui un nom
    .portal = remplissez « Nom »
web-conflict = quelqu’un d’autre a mis le champ { $text_field } à { $value } depuis l’affichage de cette page ; vérifiez votre valeur, et renvoyez-la
    .portal = quelqu’un d’autre a mis « { web-field-name.words } » à { $value } depuis l’affichage de cette page ; vérifiez votre valeur, et renvoyez-la
web-field-name =
    .words =
        { $text_field ->
            [accounts] Comptes
            [assignee] Attribué à
            [email] Adresse de courriel
            [end] Jusqu’au
            [expires] Dernier jour
            [identities] Autres identités
            [kind] Type
            [maintenance] Pour maintenance
            [nodes] Nœuds
            [parent] Compte parent
            [priority] Priorité
            [profile] Profil
            [purpose] Objectif
            [roles] Rôles
            [shares] Parts
            [sponsor] Responsable
            [start] Du
            [text] Message
            [users] Utilisateurs
           *[other] { $text_field }
        }
web-field-full-name = nom complet
    .portal = Nom complet
web-field-repeat = repeat { $unit }
    .portal =
        { $unit ->
            [days] Jours entre les répétitions
           *[other] repeat { $unit }
        }

## The portal's own refusals: jobs

web-option-name =
    .words =
        { $name ->
            [job-name] Nom
            [partition] Partition
            [time] Limite de temps
            [ntasks] Rangs MPI
            [cpus-per-task] CPU par tâche
            [mem] Mémoire
            [gpus] GPU
            [chdir] Dossier de travail
           *[other] { $name }
        }
web-option-twice = --{ $name } figure à la fois dans son propre champ et dans les autres options ; n’en gardez qu’un
    .portal = --{ $name } figure à la fois dans « { web-option-name.words } » et dans « Autres options » ; n’en gardez qu’un
web-option-emptied = le champ de --{ $name } a été vidé, et un job relancé n’a pas de valeur par défaut ; remplissez-le
    .portal = le champ « { web-option-name.words } » a été vidé, et un job relancé n’a pas de valeur par défaut ; remplissez-le
web-test-only = --test-only est pour la ligne de commande ; retirez-le
web-two-programs = il y a plusieurs choses à lancer ; gardez un script, un module, ou le code source
web-no-program = il n’y a rien à lancer ; saisissez un script ou du code source, ou choisissez un fichier
web-inputs-folder = les fichiers d’entrée vont dans un nouveau dossier ; laissez le dossier de travail vide, et ne donnez pas --chdir
    .portal = les fichiers d’entrée vont dans un nouveau dossier ; laissez « Dossier de travail » vide, et ne donnez pas --chdir
web-inputs-same-name = deux fichiers d’entrée s’appellent { $name } ; renommez l’un d’eux
web-folder-not-shared = les nœuds ne voient pas tous un nouveau dossier ; demandez un seul nœud, ou indiquez un dossier de travail que tous voient
    .portal = les nœuds ne voient pas tous un nouveau dossier ; demandez un seul nœud, ou indiquez dans « Dossier de travail » un dossier que tous voient
web-tasks-folder = ces tâches tournent dans le dossier de leur tableau ; lancez toutes les tâches, ou n’ajoutez pas de fichiers d’entrée
    .portal = ces tâches tournent dans le dossier de leur tableau ; choisissez « Toutes les tâches », ou n’ajoutez pas de fichiers d’entrée
web-job-ended = le job { $id } avait déjà pris fin, rien n’a donc été annulé
web-task-not-started = la tâche { $id } n’a pas démarré

## The portal's own refusals: access, limits and tickets

web-approved-meanwhile = votre demande a été approuvée entre-temps, ceci n’a donc pas été envoyé ; ouvrez un ticket
web-tick-rules = cochez la case pour accepter les règles
web-amount = la valeur : { $text }
    .portal = « Nouvelle valeur » : { $text }
web-whole-rule-amount = toute la règle ne prend pas de valeur ; choisissez une limite, ou videz la valeur
    .portal = une règle entière ne prend pas de valeur ; choisissez une limite, ou videz « Nouvelle valeur »
web-amount-needs-limit = choisissez la limite à laquelle la valeur s’applique
web-needs-limit = choisissez une limite et donnez sa valeur, ou choisissez toute la règle
    .portal = choisissez une limite et remplissez « Nouvelle valeur », ou choisissez « Toute la règle »
web-several-limits = plusieurs limites ont été demandées ; choisissez celle à laquelle la valeur s’applique
web-merge-number = donnez le numéro du ticket qui reste
web-canned-exists = il y a déjà une réponse type { $name } ; modifiez-la, ou choisissez un autre nom

## The portal's own refusals: the staff's pages

web-account-exists = il y a déjà un compte { $name } ; modifiez-le, ou choisissez un autre nom
web-needs-csv = choisissez un fichier CSV
web-advice-import = importez-le en plusieurs fois
web-tick-nodes = cochez les nœuds à modifier
web-drained-meanwhile = { $name } a mis { $node } hors service depuis l’affichage de cette page ({ $reason }) ; renvoyez le formulaire si vous le voulez toujours
web-reservation-gone = la réservation { $name } a pris fin ou a été supprimée depuis l’affichage de cette page
web-no-case = il n’y a pas de dossier { $id }
web-chain-broken = la chaîne est rompue : { $text }
web-period-days = une période compte de 1 à { $max } jours
form-limit-not-higher = cela ne dépasse pas votre limite actuelle ; demandez davantage
form-request-answered = ce ticket a été fermé depuis l’affichage de la page ; lisez-le, et rouvrez-le pour accorder davantage
form-date-too-late = { $date } est trop lointain ; donnez une date antérieure

## Announcements, groups and classes

announce-permission = seule l’équipe peut publier des annonces
announce-repeated = l’annonce { $id } dit la même chose ; retirez-la d’abord pour la renvoyer
announce-too-many = il y a { $max } annonces, ce qui est la limite ; retirez-en
announce-gone = l’annonce { $id } est terminée, ou n’a jamais existé
announce-too-long = une annonce fait au plus { $size } ; raccourcissez-la
announce-empty = l’annonce est vide ; écrivez ce qu’il faut annoncer
announce-past = l’annonce doit se terminer dans le futur
announce-unknown = il n’y a pas d’utilisateur, de compte ni de profil { $name } ; vérifiez le nom
group-unknown = le head ne trouve pas le groupe Unix { $name } ; vérifiez le nom et le serveur d’annuaire
partition-unknown = il n’y a pas de partition { $name } ; `sinfo` les affiche
reservation-bad-partition = la partition d’une réservation doit exister, et demande all_nodes
reservation-empty-part = pour réserver une partie d’un nœud, indiquez ses CPU ou ses GPU, et plus de 0
reservation-partial-maintenance = une maintenance prend des nœuds entiers ; n’indiquez ni CPU ni GPU
reservation-no-room = { $node } peut alors donner à une réservation au plus cpu={ $cpus },mem={ $memory },gres/gpu={ $gpus } ; demandez moins
class-permission = seul le responsable d’une classe ou un administrateur peut faire cela, dans le portail, sur le head ou avec un jeton
class-unknown = il n’y a pas de classe { $name } ; `turno class list` les affiche
    .portal = il n’y a pas de classe { $name }
class-has-ended = la classe { $name } est terminée ; donnez-lui un nouveau dernier jour pour la rouvrir
class-exists = il y a déjà une classe ou un compte { $name } ; choisissez un autre nom
class-hidden = seuls son responsable, ses membres et l’équipe peuvent voir une classe
class-incomplete = une classe a besoin d’un nom et d’un dernier jour
class-no-change = indiquez le nouveau titre, dernier jour, responsable ou profil de la classe
class-not-invited = vous n’avez pas d’invitation pour la classe { $name } ; voyez son responsable
class-no-member = { $user } n’est pas dans la classe { $name }
class-admin-fields = seul un administrateur peut choisir le responsable ou le profil d’une classe
class-bad-sponsor = { $name } ne peut pas être responsable d’une classe ; indiquez un utilisateur actif ayant le rôle de responsable
class-no-profile = la politique ne donne aucun profil aux classes ; demandez à un administrateur de définir class_profile
class-past = le dernier jour d’une classe doit être dans le futur
class-too-long = seul un administrateur peut faire durer une classe plus de deux ans
class-too-many = un responsable a au plus { $max } classes à la fois ; terminez-en
class-too-large = une classe a au plus { $max } membres ; divisez-la
class-as-parent = { $name } est une classe ; choisissez un autre parent
class-declined = une demande de { $name } a été refusée ; voyez un administrateur, ou retirez cette personne de la liste
class-other-address = { $name } est déjà utilisateur et garde sa propre adresse ; vérifiez qu’il s’agit de la même personne
class-system-account = { $name } est un compte du système ; donnez un autre nom à cette personne
class-other-columns = la ligne de { $name } fixe ce que décide la classe ; ne gardez que les colonnes user, full name, email, language et purpose
import-no-command = turno ne crée pas de comptes Unix ici ; un administrateur doit les créer, ou définir `create_account` et recommencer
import-no-accounts = ces personnes n’ont pas de compte Unix, et ne peuvent pas encore travailler : { $names }
class-output-shared = un job extérieur au cours a aussi écrit dans { $path } ; seul son propriétaire peut donc le lire
