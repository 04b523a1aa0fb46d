# What is installed beside dnnc. A wheel's data folder is the prefix, and not its share/.
share = get_option('python') ? get_option('datadir') / 'share' : get_option('datadir')

install_data('dnnc.cmake', rename: 'dnnc-config.cmake', install_dir: share / 'cmake/dnnc')
install_data('dnnc.meson', rename: 'meson.build', install_dir: share / 'dnnc/meson')

printed = {
  'man': ['dnnc.1', (get_option('python') ? share / 'man' : get_option('mandir')) / 'man1'],
  'bash': ['dnnc', share / 'bash-completion/completions'],
  'zsh': ['_dnnc', share / 'zsh/site-functions'],
  'fish': ['dnnc.fish', share / 'fish/vendor_completions.d'],
}
foreach kind, place : meson.can_run_host_binaries() ? printed : {}
  custom_target(kind,
    output: place[0],
    command: [dnnc, 'print', kind],
    capture: true,
    install: true,
    install_dir: place[1])
endforeach
