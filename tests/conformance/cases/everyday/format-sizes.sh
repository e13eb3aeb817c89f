# What follows a field's name or letter: a size, a suffix, or both.
id=$(submit --hold -J held --wrap true)
for format in 'name:###x###,state:#' 'name:.#x' 'name:5x,state:.9|' 'name:0|' 'name: ,state:' 'name: 5|' 'name:+7|' \
  'name:-5|' 'name:x5' 'name::x,state:%' 'name:,,state:2' 'name:1|2' 'gres:|,tres:9'; do
  squeue -j "$id" -O "$format" | sed 's/$/$/'
done
for format in '%%j' '%j%' 'no field' '%.j|%2T#' '<%s>'; do
  squeue -j "$id" -o "$format"
done
sinfo -p debug -O 'partition:###x###,nodes:#,cpus:.6#'
squeue -j "$id" -o %all | head -1
