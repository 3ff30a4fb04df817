_convoy() {
  local line words word IFS=$' \t\n'
  # bash splits its own list of words at = and :, and those of the line are wanted whole.
  line=${COMP_LINE:0:COMP_POINT}
  read -a words <<<"$line"
  [[ $line == *[^\\]' ' ]] && words+=('')
  word=${words[${#words[@]}-1]}
  local typed=$2
  COMPREPLY=()
  while IFS= read -r line; do
    if [[ $line == :files ]]; then
      compopt -o filenames 2>/dev/null
      while IFS= read -r line; do COMPREPLY+=("$line"); done < <(compgen -f -- "$typed")
    else
      line=${line%%$'\t'*}
      [[ $word == *[=:]* ]] && line=${line#"${word%"$typed"}"}
      [[ $line == *= ]] && compopt -o nospace 2>/dev/null
      COMPREPLY+=("$line")
    fi
  done < <(convoy completion bash -- "${words[@]:1}" 2>/dev/null)
}
complete -F _convoy convoy cvy
