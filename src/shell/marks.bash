# shellcheck shell=bash disable=SC1090,SC1091,SC2016
# Read by bash in place of ~/.bashrc. Loads the user's own files, then makes the
# shell print the marks that marks.rs reads. Words in @ signs are filled in first.

__ptyard_start_up=@START_UP@
__ptyard_pagers=()
for __ptyard_name in @PAGERS@; do
  __ptyard_pagers+=("$__ptyard_name=${!__ptyard_name-}")
done

if [[ $__ptyard_start_up == login ]]; then
  if [[ -r /etc/profile ]]; then . /etc/profile; fi
  for __ptyard_name in ~/.bash_profile ~/.bash_login ~/.profile; do
    if [[ -r $__ptyard_name ]]; then
      . "$__ptyard_name"
      break
    fi
  done
elif [[ $__ptyard_start_up == rc && -r ~/.bashrc ]]; then
  . ~/.bashrc
fi

export "${__ptyard_pagers[@]}"
unset __ptyard_start_up __ptyard_pagers __ptyard_name
set +H -o emacs
__ptyard_count=0
__ptyard_ended=

# Runs first among the prompt hooks, so that their output is not the command's.
function __ptyard_end {
  local code=${1-$?} typeahead=0
  if [[ -z $__ptyard_ended ]]; then
    __ptyard_ended=1
    __ptyard_count=$((__ptyard_count + 1))
    if builtin read -rt 0; then typeahead=1; fi
    builtin printf '\e]7770;@NONCE@;end;%d;%d;%d\a' "$__ptyard_count" "$code" "$typeahead" >/dev/tty
  fi
  return "$code"
}

# Runs last, and puts back whatever a prompt hook or a sourced file has replaced.
function __ptyard_prompt {
  __ptyard_end "$?" && :
  __ptyard_ended=
  local ready='\[\e]7770;@NONCE@;ready\a\]' more='\[\e]7770;@NONCE@;more;${__ptyard_count}\a\]'
  local run='\e]7770;@NONCE@;run\a'
  local first='{ __ptyard_end && :; } 2>/dev/null'
  [[ ${PS1-} == *"$ready"* ]] || PS1=${PS1-}$ready
  [[ ${PS2-} == *"$more"* ]] || PS2=${PS2-}$more
  [[ ${PS0-} == *"$run"* ]] || PS0=${PS0-}$run
  [[ ${PROMPT_COMMAND-} == "$first"* ]] || PROMPT_COMMAND=$first$'\n'${PROMPT_COMMAND-}
  export -n PS0 PS1 PS2
  HISTFILE=/dev/null
  builtin bind 'set enable-bracketed-paste on'
}

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
  # A late element outlives a plain assignment, which replaces only the first.
  PROMPT_COMMAND[999]='{ __ptyard_prompt; } 2>/dev/null'
else
  PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n{ __ptyard_prompt; } 2>/dev/null'
fi
