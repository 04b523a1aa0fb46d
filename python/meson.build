python = import('python').find_installation()
program_folder = python.get_install_dir(pure: false, subdir: 'dnnc')

python.install_sources(
  'dnnc/__init__.py',
  'dnnc/__main__.py',
  'dnnc/_build.py',
  'dnnc/_library.py',
  'dnnc/_program.py',
  'dnnc/_runner.py',
  'dnnc/_session.py',
  'dnnc/_trainer.py',
  'dnnc/_training.py',
  'dnnc/_values.py',
  'dnnc/backend.py',
  'dnnc/errors.py',
  'dnnc/py.typed',
  pure: false,
  subdir: 'dnnc')
