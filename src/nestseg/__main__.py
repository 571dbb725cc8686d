from nestseg.cli.app import main

main()
