# Read as .zshenv. Gives zsh back the user's own folder, from which it loads the rest by itself.
if [[ -n $__ptyard_original ]]; then ZDOTDIR=$__ptyard_original; else unset ZDOTDIR; fi
unset __ptyard_original
[[ -r ${ZDOTDIR-$HOME}/.zshenv ]] && source ${ZDOTDIR-$HOME}/.zshenv
# A scheduled command runs after all of those, just before the first prompt.
'builtin' 'sched' +0 source ${(q)${(%):-%x}:h}/hooks '&&' __ptyard_end
