from symgd.cli import main

main()
