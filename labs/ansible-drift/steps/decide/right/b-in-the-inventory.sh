sed -i 's/^web2$/web2 upload_limit=20480k/' inventory.ini
play
