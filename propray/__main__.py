from propray.cli import main

main()
