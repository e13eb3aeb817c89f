
## Apps

apps = Applications
app-all = Toutes vos applications
app-see-card = Aller à l’application
done-app-started = L’application est soumise. Sa carte indique quand vous pouvez l’ouvrir.
done-app-extended = La limite de temps de l’application est maintenant de { $limit }.
done-app-stopped = L’application est arrêtée.

## The card of an app

app-state-waiting = En attente
app-state-starting = Démarrage
app-state-ready = Prête
app-state-unreachable = Injoignable
app-state-stopping = Arrêt en cours
app-state-stopped = Arrêtée
app-state-failed = En échec
app-open = Ouvrir
app-extend = Prolonger de { $time }
app-stop = Arrêter
app-ask-stop = Arrêter cette application ? Ce que vous n’y avez pas enregistré sera perdu.
app-again = Redémarrer
app-again-changed = Redémarrer avec ce changement
app-time-left = Temps restant
app-log = La fin de son journal
app-idle = Cette application est inactive depuis { $idle }. Si vous ne l’utilisez pas, elle sera arrêtée dans { $left }.
app-no-origin = Ce cluster n’a pas encore d’adresse web pour les applications. Un administrateur la définit avec `url` dans la section `[apps]` de `turno.toml`.
app-forward = En attendant, lancez `turno forward { $id }` sur votre ordinateur et ouvrez l’adresse affichée.

## The form that starts an app

app-start-heading = Démarrer une application
app-start = Démarrer { $name }
app-none-offered = Ce cluster ne propose aucune application.
app-no-partition = Aucune partition n’accepte vos applications pour le moment. Les partitions sont peut-être fermées, ou les règles ne vous autorisent que les programmes WebAssembly.
app-again-hint = Le formulaire reprend les réglages de l’application { $id }. Modifiez ce qu’il faut, puis démarrez-la.
app-no-gpu = Sans GPU
app-whole-gpu = Un GPU entier
app-own-size = Votre propre taille, dans les champs ci-dessous
app-own-size-hint = Ce que vous indiquez ici remplace cette partie de la taille choisie plus haut.
app-more = Taille personnalisée, bac à sable et autres options
app-time-hint = Par exemple `90m` ou `4h`. Vous pourrez la prolonger.
app-folder-hint = Par exemple `~/these`. Par défaut, votre dossier personnel.
app-environment = Environnement
app-environment-hint = Un environnement virtuel comme `~/envs/torch`, ou le nom d’un environnement conda.
app-image-hint = Une image qui contient l’application, comme `quay.io/jupyter/scipy-notebook`.
app-any-partition = La première qui convient
app-network = Donner le réseau à l’application, si elle s’exécute dans le bac à sable
app-never-network = Elle s’exécute sans réseau.
app-arguments-hint = Ils sont transmis à l’application.
app-options-hint = Par exemple `--mount ~/donnees:ro`
app-idle-hint = Une application est arrêtée après { $time } sans utilisation.

## The built-in apps. The English text must be the description in the app's file.

app-about-code-server = Un éditeur et un terminal, avec code-server
app-about-jupyter = Des notebooks, un explorateur de fichiers et un terminal
app-about-tensorboard = Les courbes des entraînements d’un dossier
