from keepsake_ros.cli.main import main

raise SystemExit(main())
