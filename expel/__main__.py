from expel.cli import main

main()
