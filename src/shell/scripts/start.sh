# shellcheck shell=sh disable=SC1090,SC2154
# Read as $ENV, in place of the user's own.
ENV=$__ptyard_original
unset __ptyard_original
if [ -z "$ENV" ]; then unset ENV; elif [ -r "$ENV" ]; then . "$ENV"; fi
