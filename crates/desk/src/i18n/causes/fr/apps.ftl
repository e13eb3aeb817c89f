# Refusals and causes about apps.

app-owner-only = seul le propriétaire d’un job peut s’y connecter ou utiliser son application
app-unknown = l’application { $name } n’existe pas ; choisissez parmi { $names }
app-own-program = une application a son propre programme ; donnez seulement les options du job
app-no-network = cette application n’a pas de réseau, pour que les autres utilisateurs n’atteignent pas son port ; retirez --allow-network
app-no-array = une application ne peut pas être un tableau ; retirez --array
app-no-rerun = le job { $id } est une application ; lancez-en plutôt une nouvelle
app-is-none = le job { $id } n’est pas une application
app-idle = l’application est restée inactive trop longtemps
app-no-origin = les applications n’ont pas d’adresse web ici tant qu’un administrateur n’a pas défini url sous [apps] dans turno.toml ; en attendant, utilisez `turno forward { $id }`
app-path = le chemin dans l’application doit s’écrire comme dans une URL, en commençant par /
app-not-signed-in = ce navigateur n’est pas connecté à l’application ; ouvrez-la de nouveau
app-link-used = ce lien a déjà servi ou a expiré ; ouvrez de nouveau l’application
app-partition-time = un job peut durer au plus { $most } dans { $partition } ; demandez moins de temps, ou enregistrez votre travail et relancez l’application
app-reserved = le nœud de l’application est réservé à partir de { $start } ; demandez moins de temps
app-earlier-job = un job qui attendait avant le lancement de l’application a besoin de ses ressources ; demandez moins de temps, ou enregistrez votre travail et relancez l’application
app-job-ended = le job { $id } est terminé
app-job-not-started = le job { $id } n’a pas commencé
