from coa_core.cli import main

main()
