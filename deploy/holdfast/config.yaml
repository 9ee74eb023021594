# The gateway and the workers read this folder at /etc/holdfast. Secrets go in secrets.env beside this file.
# docs/configuration.md lists the keys.
workflowFolders: [/etc/holdfast/workflows]
