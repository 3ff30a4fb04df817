#compdef convoy cvy
_convoy() {
  local line
  local -a whole open
  for line in "${(@f)$(convoy completion zsh -- "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}"; do
    case $line in
      '') ;;
      :files) _files ;;
      *=$'\t'*) open+=("${${line//:/\\:}/$'\t'/:}") ;;
      *) whole+=("${${line//:/\\:}/$'\t'/:}") ;;
    esac
  done
  _describe convoy whole -- open -S ''
}
if [[ $funcstack[1] == _convoy ]]; then _convoy; else compdef _convoy convoy cvy; fi
