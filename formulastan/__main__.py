from formulastan.cli import main

raise SystemExit(main())
