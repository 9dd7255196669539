from sgspark.cli.main import main

main()
