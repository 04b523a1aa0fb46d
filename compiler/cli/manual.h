// The man page and the shells' completions, made from the tables of options.c.
#pragma once

const char *man_page(void);
const char *bash_completion(void);
const char *zsh_completion(void);
const char *fish_completion(void);
