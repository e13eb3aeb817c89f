
## The monthly note about jobs that ask for far more than they use

usage-note-subject = Vos jobs pourraient démarrer plus tôt s’ils demandaient moins
usage-note = Depuis le { $first_day }, certains de vos jobs ont régulièrement demandé bien plus qu’ils n’ont utilisé. Une demande plus petite trouve plus vite sa place, et laisse le reste aux autres.
usage-note-series = { $jobs } jobs comme « { $name } » (job { $id })
usage-note-time = Ils ont demandé une durée de { $asked }, et le plus long a duré { $used }.
usage-note-cpus = Ils avaient { $asked } CPU, et aucun n’en a occupé plus de { $used } en moyenne.
usage-note-memory = Ils avaient { $asked } de mémoire, et aucun n’a utilisé plus de { $used }.
usage-note-gpus = Leurs GPU ont été occupés au plus { $percent } % du temps. Vérifiez que le programme les utilise vraiment.
usage-note-request = Cette demande aurait suffi à chacun d’eux, avec une marge. Utilisez toutes ses lignes, à la place des mêmes options :
usage-note-footer = Ce n’est qu’un conseil, et rien n’a été modifié. Si vos prochains jobs ont plus à faire, continuez à demander plus. Vous recevez cette note au plus une fois par mois.
