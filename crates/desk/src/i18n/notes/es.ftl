
## The monthly note about jobs that ask for far more than they use

usage-note-subject = Sus trabajos podrían empezar antes si pidieran menos
usage-note = Desde el { $first_day }, algunos de sus trabajos han pedido repetidamente mucho más de lo que usaron. Una solicitud menor cabe en más huecos, así que empieza antes y deja el resto a los demás.
usage-note-series = { $jobs } trabajos como «{ $name }» (trabajo { $id })
usage-note-time = Pidieron un tiempo de { $asked }, y el más largo duró { $used }.
usage-note-cpus = Tuvieron { $asked } CPU, y ninguno mantuvo ocupadas más de { $used } en promedio.
usage-note-memory = Tuvieron { $asked } de memoria, y ninguno usó más de { $used }.
usage-note-gpus = Sus GPU estuvieron ocupadas como mucho el { $percent } % del tiempo. Compruebe que el programa las usa de verdad.
usage-note-request = Esta solicitud habría bastado para cada uno de ellos, con margen. Use todas sus líneas, en lugar de las mismas opciones:
usage-note-footer = Es solo un consejo, y no se ha cambiado nada. Si sus próximos trabajos van a tener más que hacer, siga pidiendo más. Recibe esta nota como mucho una vez al mes.
