from autocuda.cli import main

main()
