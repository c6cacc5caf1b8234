from sika.cli.main import main

main()
