from kubenear.cli.main import main

main(prog_name="kubenear")
