_target_: picca.methods.finetune.Finetune
name: finetune
