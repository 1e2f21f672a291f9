# shellcheck shell=bash disable=SC2016,SC2034,SC2128,SC2178,SC2319
set +H -o emacs
builtin bind 'set enable-bracketed-paste on'
# A highlighted paste is drawn twice.
builtin bind 'set enable-active-region off' 2>/dev/null
__ptyard_count=0 __ptyard_ended=

# Runs first among the prompt hooks, so that their output is not the command's.
function __ptyard_end {
  local code=${1-$?}
  if [[ -z $__ptyard_ended ]]; then
    __ptyard_ended=1 __ptyard_count=$((__ptyard_count + 1))
    builtin printf '\e]@MARK@;end;%d;%d\a' "$__ptyard_count" "$code" >/dev/tty
  fi
  return "$code"
}

# Runs last. It is short because bash copies a function to call it.
function __ptyard_prompt {
  local code=$?
  [[ -n $__ptyard_ended ]] || __ptyard_end "$code" || :
  __ptyard_ended='' __ptyard_hooked=1 HISTFILE=/dev/null
  [[ ${PS0-}${PS1-}${PS2-}${PROMPT_COMMAND-} == "${__ptyard_intact-}" ]] || __ptyard_repair
}

# Puts back whatever a prompt hook or a sourced file has replaced.
function __ptyard_repair {
  # Should a command remove the hooks, the prompt itself reports the end.
  local end='\[\e]@MARK@;end;$((__ptyard_hooked ? __ptyard_hooked-- * __ptyard_count : ++__ptyard_count));$?\a\]'
  local ready='\[\e]@MARK@;ready\a\]' more='\[\e]@MARK@;more;${__ptyard_count}\a\]' run='\e]@MARK@;run\a'
  local first='{ __ptyard_end && :; } 2>/dev/null'
  [[ ${PS1-} == *"$end"* ]] || PS1=$end${PS1-}
  [[ ${PS1-} == *"$ready"* ]] || PS1=${PS1-}$ready
  [[ ${PS2-} == *"$more"* ]] || PS2=${PS2-}$more
  [[ ${PS0-} == *"$run"* ]] || PS0=${PS0-}$run
  [[ ${PROMPT_COMMAND-} == "$first"* ]] || PROMPT_COMMAND=$first$'\n'${PROMPT_COMMAND-}
  export -n PS0 PS1 PS2
  __ptyard_intact=$PS0$PS1$PS2$PROMPT_COMMAND
}

if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 501)); then
  # A late element outlives a plain assignment, which replaces only the first.
  PROMPT_COMMAND[999]='{ __ptyard_prompt; } 2>/dev/null'
else
  PROMPT_COMMAND=${PROMPT_COMMAND-}$'\n{ __ptyard_prompt; } 2>/dev/null'
fi
