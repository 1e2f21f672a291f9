# shellcheck shell=sh disable=SC2016,SC2034,SC3040
# Plain sh has no hooks, so each command is typed between the two aliases below, and the prompt carries the end.
__ptyard_count=0 __ptyard_status=0 __ptyard_tab=$(printf '\t')
__ptyard_before=$(printf '\033]@MARK@;end;$((__ptyard_count += 1));$?\007')
__ptyard_after=$(printf '\033]@MARK@;ready\007')
HISTFILE=/dev/null
if [ -n "${BASH_VERSION-}" ]; then set +o histexpand; fi

__ptyard_run() {
  __ptyard_code=$?
  # The line is cleared of the continuation prompts that typing has left on it.
  printf '\r\033[K\033]@MARK@;run\007' >/dev/tty
  return "$__ptyard_code"
}

# Moves the marks back to the ends of a prompt that the command has changed.
__ptyard_prompt() {
  __ptyard_code=$(($? ? $? : __ptyard_status)) __ptyard_text=${PS1-}
  for __ptyard_mark in "$__ptyard_before" "$__ptyard_after"; do
    case $__ptyard_text in
    *"$__ptyard_mark"*) __ptyard_text=${__ptyard_text%%"$__ptyard_mark"*}${__ptyard_text#*"$__ptyard_mark"} ;;
    esac
  done
  # Exported, it would end our commands from inside another shell.
  unset PS1
  PS1=$__ptyard_before$__ptyard_text$__ptyard_after
  return "$__ptyard_code"
}

alias _ptyard_begin='{ __ptyard_run && :; } 2>/dev/null' _ptyard_end='{ __ptyard_prompt && :; } 2>/dev/null'
__ptyard_prompt && :
