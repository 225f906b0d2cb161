from dialogx.cli import main

main()
