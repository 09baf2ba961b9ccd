printf '%s\n' '[shop]' 'web[1:2]' '[web:children]' shop >inventory.ini
play --forks 1
