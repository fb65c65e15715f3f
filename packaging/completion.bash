# Completes impel's commands and flags, which it reads from the program's help, and else files.
# shellcheck shell=bash

_impel() {
  local word=${COMP_WORDS[COMP_CWORD]} command=() choices=
  # The program's path comes as it was typed.
  local program=${1/#\~\//$HOME/}
  program=${program//[\\\"\']/}
  ((COMP_CWORD == 1)) || command=("${COMP_WORDS[1]}")
  if [[ $word == -* ]]; then
    choices=$("$program" "${command[@]}" --help 2>/dev/null | grep -oP '^  (-\w,)?\K--[\w-]+')
  elif ((COMP_CWORD == 1)); then
    choices=$("$program" --help 2>/dev/null | grep -oP '^  \K[a-z]+(?=  )')
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _impel impel
