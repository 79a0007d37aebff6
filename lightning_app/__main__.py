from lightning_app.main import run

run()
